#pragma once

#include "kernels/ascend/runtime/compiler.h"
#include "kernels/ascend/toolkit.h"
