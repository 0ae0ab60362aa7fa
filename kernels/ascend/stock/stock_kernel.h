#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/ascend/model/soc.h"
#include "kernels/ascend/stock/bank_operator.h"
#include "kernels/space.h"

namespace tiletune::ascend {

// The Ascend back end's half of a stock operator: what only a host that lists or launches its
// tilings needs.
struct StockKernel {
  // Refuses a problem that the operator's bank has no key for on this SoC, and clears whatever the
  // key does not tell apart.
  absl::Status Canonicalise(const Soc& soc, v1::Problem& problem) const;

  const BankOperator& description;
  std::unique_ptr<Space> (*make_space)(const v1::Query& key, const Soc& soc);
  // Matmuls, as JSON, that should reach the operator, the surest first. `doctor` tries entries on
  // them.
  std::vector<const char*> probes;
};

std::span<const StockKernel> StockKernels();

// Null if this kernel is none of the Ascend stock operators. Any letter case is taken.
const StockKernel* FindStockKernel(absl::string_view kernel);

}  // namespace tiletune::ascend
