#pragma once

#include "kernels/ascend/matmul_layout.h"
#include "kernels/ascend/stock/matmul_v3/rules.h"
#include "kernels/violations.h"
#include "proto/bank_entry.h"
