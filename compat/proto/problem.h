#pragma once

#include "base/arithmetic.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
#include "ops/problem.h"
#include "ops/softmax/shape.h"
