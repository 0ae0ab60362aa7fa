#pragma once

#include "kernels/ascend/device/tiletune_kernel.h"
#include "kernels/ascend/matmul_layout.h"
#include "kernels/ascend/runtime/plans.h"
