#pragma once

#include "kernels/violations.h"
#include "ops/constraints.h"
#include "ops/matmul/constraints.h"
#include "ops/softmax/constraints.h"
#include "proto/problem.h"
