#pragma once

#include "kernels/cpu/matmul/panel_loader.h"
#include "kernels/cpu/simd/ops.h"
