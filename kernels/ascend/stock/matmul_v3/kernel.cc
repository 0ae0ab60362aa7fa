#include "kernels/ascend/stock/matmul_v3/kernel.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "kernels/ascend/stock/matmul_v3/call.h"
#include "kernels/ascend/stock/matmul_v3/description.h"
#include "kernels/ascend/stock/matmul_v3/space.h"

namespace tiletune::ascend {
namespace {

absl::Status Canonicalise(const Soc& soc, v1::Problem& problem) {
  if (soc.arch != kArch910B) {
    return absl::InvalidArgumentError(absl::StrCat(
        kStockKernel, " takes bank entries on the 910B and 910_93, not on ", soc.name));
  }
  TT_RETURN_IF_ERROR(RequireBankKey(problem));
  // A profile shows the bias as aclnn has cast it, but the bank's key has no type for it.
  v1::Matmul& matmul = *problem.mutable_matmul();
  if (matmul.bias()) matmul.set_bias_dtype(matmul.out_dtype());
  return absl::OkStatus();
}

}  // namespace

StockKernel MatMulV3Kernel() {
  return {.description = MatMulV3(),
          .canonicalise = Canonicalise,
          .make_space = MakeStockSpace,
          .make_call = MakeMatMulV3Call,
          // The vendor's own bank has an entry for this problem, so it is sure to reach MatMulV3.
          .probe = R"({"matmul": {"m": 64, "n": 256, "k": 7168, "trans_b": true}})"};
}

}  // namespace tiletune::ascend
