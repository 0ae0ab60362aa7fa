#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "kernels/ascend/host/toolkit.h"
#include "kernels/ascend/stock/stock_kernel.h"

namespace tiletune::ascend {

// Confirms the inferred format of an operator's bank by the toolkit's own files: a line must have
// the key and the fields that we would write, and be a legal entry in the units that we assume.
// Returns which line did. NOT_FOUND if the toolkit has no bank of the operator's for the 910B's
// kind.
absl::StatusOr<std::string> ConfirmBankFormat(const Toolkit& toolkit, const StockKernel& stock);

}  // namespace tiletune::ascend
