#pragma once

#include <memory>
#include <span>

#include "kernels/ascend/stock/aclnn.h"
#include "kernels/space.h"
#include "kernels/stock_operator.h"

namespace tiletune::ascend {

// One problem's call of a stock operator, on operands that outlive the call.
class StockCall {
 public:
  virtual ~StockCall() = default;

  // Puts one launch on the device's stream.
  virtual absl::Status Enqueue() = 0;
  // DATA_LOSS if the operator wrote outside the workspace that it asked for.
  virtual absl::Status RequireGuardsIntact() const = 0;
};

// The Ascend back end's half of a stock operator: what only a host that lists or launches its
// tilings needs.
struct StockKernel {
  const StockOperator& description;

  // Refuses a problem that the operator's bank has no key for on this SoC, and clears whatever the
  // key does not tell apart.
  absl::Status (*canonicalise)(const Soc& soc, v1::Problem& problem);
  std::unique_ptr<Space> (*make_space)(const v1::Query& key, const Soc& soc);
  // `inputs` are in the order of the problem's test case.
  absl::StatusOr<std::unique_ptr<StockCall>> (*make_call)(const Aclnn& aclnn, const Npu& npu,
                                                          const v1::Problem& problem,
                                                          std::span<const DeviceBuffer> inputs,
                                                          const DeviceBuffer& output);
  // A problem, as JSON, that is known to reach the operator. `doctor` tries an entry on it.
  const char* probe;
};

std::span<const StockKernel> StockKernels();

// Null if this kernel is none of the Ascend stock operators. Any letter case is taken.
const StockKernel* FindStockKernel(absl::string_view kernel);

}  // namespace tiletune::ascend
