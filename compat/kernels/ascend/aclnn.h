#pragma once

#include "kernels/ascend/device_buffer.h"
#include "kernels/ascend/npu.h"
#include "kernels/ascend/stock/aclnn.h"
#include "proto/problem.h"
