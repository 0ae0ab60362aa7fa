#pragma once

#include "kernels/ascend/acl.h"
#include "kernels/ascend/compiler.h"
#include "kernels/ascend/device_buffer.h"
#include "kernels/ascend/runtime/npu.h"
