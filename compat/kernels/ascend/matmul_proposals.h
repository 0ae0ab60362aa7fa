#pragma once

#include "kernels/ascend/kernel_support.h"
#include "kernels/ascend/matmul_layout.h"
#include "kernels/ascend/spaces/matmul_proposals.h"
