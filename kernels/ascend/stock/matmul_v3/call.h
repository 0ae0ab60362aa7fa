#pragma once

#include "kernels/ascend/stock/stock_kernel.h"

namespace tiletune::ascend {

// Calls MatMulV3 as PyTorch does: through aclnnMatmul, or aclnnAddmm for a product with a bias.
absl::StatusOr<std::unique_ptr<StockCall>> MakeMatMulV3Call(const Aclnn& aclnn, const Npu& npu,
                                                            const v1::Problem& problem,
                                                            std::span<const DeviceBuffer> inputs,
                                                            const DeviceBuffer& output);

}  // namespace tiletune::ascend
