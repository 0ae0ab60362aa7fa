#pragma once

#include "kernels/stock_operator.h"

namespace tiletune::ascend {

// The vendor's stock matmul, which PyTorch runs for large products in f32, f16 and bf16.
const StockOperator& MatMulV3();

}  // namespace tiletune::ascend
