#pragma once

#include "kernels/ascend/matmul_layout.h"
#include "kernels/ascend/model/cube_tiling.h"
#include "kernels/violations.h"
