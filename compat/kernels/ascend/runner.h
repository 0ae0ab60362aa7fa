#pragma once

#include "kernels/ascend/runtime/runner.h"
#include "kernels/backend.h"
