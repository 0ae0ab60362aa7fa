#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/ascend/stock/aclnn_step.h"
#include "ops/matmul/shape.h"

namespace tiletune::ascend {

// One problem as a framework would run it, through the vendor's aclnn library. aclnn chooses the
// stock operator.
class StockCall {
 public:
  // VendorCallOf must name a call for the problem. `inputs` are in the order of the problem's test
  // case. All the arguments must outlive the call.
  static absl::StatusOr<std::unique_ptr<StockCall>> Make(const Aclnn& aclnn, const Npu& npu,
                                                         const v1::Problem& problem,
                                                         std::span<const DeviceBuffer> inputs,
                                                         const DeviceBuffer& output);

  // These three are AclnnStep's methods, for all steps of the call.
  absl::Status Plan(int launches);
  absl::Status Enqueue();
  absl::Status RequireGuardsIntact() const;

 private:
  using Sizes = std::vector<int64_t>;

  StockCall(const Aclnn& aclnn, const Npu& npu) : aclnn_(aclnn), npu_(npu) {}

  absl::Status AddSoftmax(const v1::Problem& problem, const DeviceBuffer& input,
                          const DeviceBuffer& output);
  absl::Status AddMatmul(const v1::Problem& problem, std::span<const DeviceBuffer> inputs,
                         const DeviceBuffer& output);
  absl::StatusOr<void*> ChannelScales(const MatmulShape& shape, const DeviceBuffer& scales);

  template <typename... Arguments>
  absl::Status AddStep(const std::string& name, Arguments... arguments);

  // Each of these returns a handle that lasts as long as the call. A handle that could not be made
  // is null, which the operator itself refuses.
  void* Dense(const Sizes& sizes, int dtype, const DeviceBuffer& buffer);
  void* Matrix(const OperandLayout& stored, bool transposed, bool nz, const DeviceBuffer& buffer);
  void* Scalar(float value);

  const Aclnn& aclnn_;
  const Npu& npu_;
  DeviceBuffer wide_scales_;
  std::vector<std::unique_ptr<void, int (*)(const void*)>> handles_;
  std::vector<std::unique_ptr<AclnnStep>> steps_;
};

}  // namespace tiletune::ascend
