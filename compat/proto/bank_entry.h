#pragma once

#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "kernels/stock_operator.h"
