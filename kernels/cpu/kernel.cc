#include "kernels/cpu/matmul/kernel.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/softmax/kernel.h"
#include "ops/matmul/shape.h"
#include "ops/problem.h"
#include "ops/softmax/shape.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

absl::StatusOr<std::unique_ptr<Kernel>> Kernel::Create(const v1::Problem& problem,
                                                       const v1::Tiling& tiling) {
  TT_ASSIGN_OR_RETURN(const v1::Problem canonical, CanonicalProblem(problem));
  TT_RETURN_IF_ERROR(RequireSupported(canonical));
  Violations violations(Violations::Mode::kExplain);
  if (canonical.has_matmul()) {
    CheckRules(MatmulShape(canonical.matmul()), tiling, HostInstructionSet(), kMaxCores,
               violations);
  } else {
    CheckRules(SoftmaxShape(canonical.softmax()), tiling, kMaxCores, violations);
  }
  if (violations.count() > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("illegal tiling: ", absl::StrJoin(violations.messages(), "; ")));
  }
  if (!canonical.has_matmul()) return MakeSoftmaxKernel(canonical, tiling.softmax());
  v1::MatmulTiling matmul = tiling.matmul();
  if (!MayLaunch(tiling))
    ReplaceAmx(MatmulShape(canonical.matmul()), HostInstructionSet(), *matmul.mutable_cpu());
  return MakeMatmulKernel(canonical, matmul);
}

Kernel::Kernel(const v1::Problem& problem, int64_t workspace_floats)
    : needs_weights_(problem.has_matmul()),
      needs_bias_(problem.matmul().bias()),
      scales_(problem.matmul().scales()),
      workspace_bytes_(WorkspaceBytesFor(workspace_floats)) {}

absl::Status Kernel::Run(const Operands& operands, std::span<std::byte> workspace,
                         ThreadPool& pool) const {
  if (operands.input == nullptr) return absl::InvalidArgumentError("operands.input is null");
  if (operands.output == nullptr) return absl::InvalidArgumentError("operands.output is null");
  if (needs_weights_ && operands.weights == nullptr) {
    return absl::InvalidArgumentError("operands.weights is null");
  }
  if (needs_bias_ && operands.bias == nullptr) {
    return absl::InvalidArgumentError("operands.bias is null");
  }
  if (scales_ != v1::SCALES_UNSPECIFIED && operands.channel_scales == nullptr) {
    return absl::InvalidArgumentError("operands.channel_scales is null");
  }
  if (scales_ == v1::SCALES_CHANNEL_TOKEN && operands.token_scales == nullptr) {
    return absl::InvalidArgumentError("operands.token_scales is null");
  }
  if (std::ssize(workspace) < workspace_bytes_) {
    return absl::InvalidArgumentError(absl::StrCat("the workspace has ", workspace.size(),
                                                   " bytes, but needs ", workspace_bytes_));
  }
  void* start = workspace.data();
  size_t size = workspace.size();
  Launch(operands, static_cast<float*>(std::align(kLineBytes, 0, start, size)), pool);
  return absl::OkStatus();
}

}  // namespace tiletune::cpu
