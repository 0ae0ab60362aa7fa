#include "kernels/ascend/stock/stock_kernel.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/ascend/stock/gemm/description.h"
#include "kernels/ascend/stock/gemm/space.h"
#include "kernels/ascend/stock/matmul_v3/description.h"
#include "kernels/ascend/stock/matmul_v3/space.h"

namespace tiletune::ascend {
namespace {

template <const BankOperator& (*kDescription)()>
std::unique_ptr<Space> MakeGemmSpaceOf(const v1::Query& key, const Soc& soc) {
  return MakeGemmSpace(kDescription(), key, soc);
}

}  // namespace

absl::Status StockKernel::Canonicalise(const Soc& soc, v1::Problem& problem) const {
  if (soc.arch != kArch910B) {
    return absl::InvalidArgumentError(absl::StrCat(
        description.name(), " takes bank entries on the 910B and 910_93, not on ", soc.name));
  }
  TT_RETURN_IF_ERROR(description.RequireKey(problem));
  // A profile shows a float bias as aclnn has cast it, but the bank's key has no type for it.
  v1::Matmul& matmul = *problem.mutable_matmul();
  if (matmul.bias() && !matmul.has_scales()) matmul.set_bias_dtype(matmul.out_dtype());
  return absl::OkStatus();
}

std::span<const StockKernel> StockKernels() {
  static const auto* const kernels = new std::array{
      // The first probe passes the open split-K gate, and both read the bank on a real 910B3.
      StockKernel{
          .description = MatMulV3(),
          .make_space = MakeStockSpace,
          .probes =
              {R"({"m": 128, "n": 128, "k": 32768, "dtype": "DTYPE_F16"})",
               R"({"m": 1792, "n": 2816, "k": 3584, "dtype": "DTYPE_F16"})",
               R"({"m": 128, "n": 128, "k": 32768, "dtype": "DTYPE_BF16", "trans_b": true, "b_format": "WEIGHT_FORMAT_NZ"})"}},
      // Real profiles show MatMulV2 running its first two probes. The last has a twin key.
      StockKernel{
          .description = MatMulV2(),
          .make_space = MakeGemmSpaceOf<MatMulV2>,
          .probes =
              {R"({"m": 8, "n": 3072, "k": 1536, "dtype": "DTYPE_BF16", "trans_b": true})",
               R"({"m": 480, "n": 576, "k": 4608, "dtype": "DTYPE_BF16", "trans_b": true})",
               R"({"m": 8, "n": 3072, "k": 1536, "dtype": "DTYPE_BF16", "trans_b": true, "b_format": "WEIGHT_FORMAT_NZ"})"}},
      // The first probe is what vllm-ascend runs. The vendor's own bank has entries like the last.
      StockKernel{
          .description = QuantBatchMatmulV3(),
          .make_space = MakeGemmSpaceOf<QuantBatchMatmulV3>,
          .probes = {
              R"({"m": 8, "n": 3072, "k": 1536, "dtype": "DTYPE_I8", "scales": "SCALES_CHANNEL", "bias": true, "b_format": "WEIGHT_FORMAT_NZ"})",
              R"({"m": 8, "n": 3072, "k": 1536, "dtype": "DTYPE_I8", "scales": "SCALES_CHANNEL_TOKEN", "b_format": "WEIGHT_FORMAT_NZ"})",
              R"({"m": 32, "n": 1664, "k": 11264, "dtype": "DTYPE_I8", "out_dtype": "DTYPE_F16", "scales": "SCALES_CHANNEL", "bias": true, "trans_b": true})"}}};
  return *kernels;
}

const StockKernel* FindStockKernel(absl::string_view kernel) {
  for (const StockKernel& stock : StockKernels()) {
    if (absl::EqualsIgnoreCase(kernel, stock.description.name())) return &stock;
  }
  return nullptr;
}

}  // namespace tiletune::ascend
