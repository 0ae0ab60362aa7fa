#pragma once

#include "kernels/ascend/acl.h"
#include "kernels/ascend/runtime/device_buffer.h"
