#pragma once

#include "kernels/core_grids.h"
#include "kernels/violations.h"
#include "ops/matmul/tiling_rules.h"
#include "ops/softmax/tiling_rules.h"
#include "proto/problem.h"
