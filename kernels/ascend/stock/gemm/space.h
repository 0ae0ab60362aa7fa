#pragma once

#include <memory>

#include "kernels/ascend/model/soc.h"
#include "kernels/ascend/stock/bank_operator.h"
#include "kernels/space.h"

namespace tiletune::ascend {

// The entries that the bank of QuantBatchMatmulV3 or MatMulV2 can hold, for a problem that has a
// key there.
std::unique_ptr<Space> MakeGemmSpace(const BankOperator& op, const v1::Query& key, const Soc& soc);

}  // namespace tiletune::ascend
