#pragma once

#include "kernels/ascend/kernel_support.h"
#include "kernels/ascend/soc.h"
#include "kernels/ascend/spaces/spaces.h"
#include "kernels/ascend/stock/matmul_v3/space.h"
#include "kernels/space.h"
