#pragma once

#include "kernels/ascend/stock/bank_operator.h"

namespace tiletune::ascend {

// The vendor's matmul for large or very deep products, which PyTorch reaches through aclnnMatmul.
const BankOperator& MatMulV3();

// Whether the vendor's open source sends a matmul to MatMulV3 (kSure). The closed selector decides
// for all others, and a log of real launches says what it is likely to do.
Reach ReachOfMatMulV3(const v1::Matmul& matmul);

}  // namespace tiletune::ascend
