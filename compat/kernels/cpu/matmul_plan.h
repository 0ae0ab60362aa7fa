#pragma once

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/plan.h"
#include "kernels/cpu/orientation.h"
#include "kernels/cpu/simd/ops.h"
#include "proto/block_schedule.h"
