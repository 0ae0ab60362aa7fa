#include "kernels/stock_operator.h"

#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "kernels/ascend/stock/gemm/description.h"
#include "kernels/ascend/stock/matmul_v3/description.h"

namespace tiletune {
namespace {

// Never destroyed, so that a thread may still look an operator up while the process exits.
std::vector<const StockOperator*>& StockRegistry() {
  static auto* const operators = new std::vector<const StockOperator*>{
      &ascend::MatMulV3(), &ascend::MatMulV2(), &ascend::QuantBatchMatmulV3()};
  return *operators;
}

}  // namespace

void RegisterStockOperator(const StockOperator& op) { StockRegistry().push_back(&op); }

std::span<const StockOperator* const> StockOperators() { return StockRegistry(); }

const StockOperator* FindStockOperator(absl::string_view kernel) {
  for (const StockOperator* op : StockOperators()) {
    if (absl::EqualsIgnoreCase(kernel, op->name())) return op;
  }
  return nullptr;
}

bool IsConfirmed(const StockOperator& op, std::span<const v1::Device> devices,
                 absl::string_view target) {
  return !op.NeedsConfirmation() || absl::c_any_of(devices, [&](const v1::Device& device) {
    return (target.empty() || absl::EqualsIgnoreCase(device.target(), target)) &&
           absl::c_linear_search(device.confirmed_kernels(), op.name());
  });
}

std::string StockOperatorNames() {
  return absl::StrJoin(StockOperators(), " or ",
                       [](std::string* out, const StockOperator* op) { *out += op->name(); });
}

}  // namespace tiletune
