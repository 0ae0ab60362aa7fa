#pragma once

#include "ops/matmul/core_grids.h"
#include "proto/problem.h"
