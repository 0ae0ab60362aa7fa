// The two stock operators whose bank entry is a GemmEntry.
#pragma once

#include "kernels/ascend/stock/bank_operator.h"

namespace tiletune::ascend {

// The vendor's W8A8 matmul, which PyTorch reaches through npu_quant_matmul.
const BankOperator& QuantBatchMatmulV3();

// The vendor's matmul for all that aclnnMatmul does not send to MatMulV3, such as decode. Its
// source is closed, so its bank's format is inferred.
const BankOperator& MatMulV2();

}  // namespace tiletune::ascend
