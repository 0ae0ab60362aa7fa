#pragma once

#include "kernels/ascend/runtime/toolkit.h"
