#pragma once

#include "kernels/ascend/runtime/acl.h"
#include "kernels/ascend/soc.h"
#include "kernels/ascend/toolkit.h"
