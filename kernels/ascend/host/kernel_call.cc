#include "kernels/ascend/host/kernel_call.h"

#include "absl/strings/str_cat.h"
#include "base/shared_library.h"
#include "base/status_macros.h"
#include "kernels/ascend/host/plans.h"
#include "ops/matmul/reference.h"

namespace tiletune::ascend {

absl::StatusOr<KernelCall> KernelCall::Make(const std::string& library, const Soc& soc,
                                            const v1::Problem& problem, const v1::Tiling& tiling) {
  TT_ASSIGN_OR_RETURN(const SharedLibrary opened, SharedLibrary::Open(library));
  KernelCall call;
  if (problem.has_softmax()) {
    TT_RETURN_IF_ERROR(opened.Find("tiletune_launch_softmax", call.launch_softmax_));
    call.softmax_ = PlanOf(SoftmaxShape(problem.softmax()), tiling.softmax());
    return call;
  }
  TT_RETURN_IF_ERROR(problem.matmul().has_scales()
                         ? opened.Find("tiletune_launch_scaled_matmul", call.launch_scaled_)
                         : opened.Find("tiletune_launch_matmul", call.launch_matmul_));
  call.matmul_ =
      PlanOf(MatmulFacts(problem.matmul(), soc), soc, tiling.matmul(), check::kLeakyReluSlope);
  return call;
}

absl::Status KernelCall::Enqueue(const Npu& npu, std::span<const DeviceBuffer> inputs,
                                 TiletuneBuffers buffers) const {
  const auto input = [&](size_t i) {
    return i < inputs.size() && inputs[i].size() > 0 ? inputs[i].data() : nullptr;
  };
  buffers.input = input(check::kInputA);
  buffers.weights = input(check::kInputB);
  buffers.bias = input(check::kInputBias);
  int32_t refusal = 0;
  TT_RETURN_IF_ERROR(npu.Launch([&] {
    if (launch_softmax_ != nullptr) {
      refusal = launch_softmax_(&softmax_, &buffers, npu.stream());
    } else if (launch_matmul_ != nullptr) {
      refusal = launch_matmul_(&matmul_, &buffers, npu.stream());
    } else {
      refusal = launch_scaled_(&matmul_, &buffers, input(check::kInputChannelScales),
                               input(check::kInputTokenScales), npu.stream());
    }
  }));
  if (refusal == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the kernel refused, with code ", refusal));
}

}  // namespace tiletune::ascend
