#include "kernels/ascend/stock/stock_kernel.h"

#include <array>

#include "absl/strings/match.h"
#include "kernels/ascend/stock/matmul_v3/kernel.h"

namespace tiletune::ascend {

std::span<const StockKernel> StockKernels() {
  static const std::array kernels = {MatMulV3Kernel()};
  return kernels;
}

const StockKernel* FindStockKernel(absl::string_view kernel) {
  for (const StockKernel& stock : StockKernels()) {
    if (absl::EqualsIgnoreCase(kernel, stock.description.name())) return &stock;
  }
  return nullptr;
}

}  // namespace tiletune::ascend
