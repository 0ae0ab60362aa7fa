#include "kernels/ascend/stock/gemm/description.h"

#include <algorithm>

#include "base/status_macros.h"
#include "kernels/ascend/stock/gemm/entry.h"
#include "kernels/ascend/stock/matmul_v3/description.h"

namespace tiletune::ascend {
namespace {

class GemmOperator : public BankOperator {
  std::optional<v1::MatmulTiling> TilingOf(const ParsedBankLine& line,
                                           const BankKey& key) const final {
    const absl::StatusOr<GemmEntry> entry = GemmEntry::Read(line);
    return entry.ok() ? std::optional(entry->TilingFor(key.Problem())) : std::nullopt;
  }
};

// Whether the operator's formula takes a W8A8 problem before the bank is asked. These are the main
// cases of CheckUseBasicTiling in the vendor's source, which closed lists of shapes add to.
bool GoesToFormula(const v1::Matmul& p) {
  const int narrower = std::min(p.m(), p.n());
  if (narrower <= 512 && std::max(p.m(), p.n()) <= 1024) return false;
  if (p.m() <= 16 && p.k() >= 13000 && p.k() <= 18944 && p.n() >= 1500) return true;
  const bool on_cube_alone = p.out_dtype() == v1::DTYPE_F16 && p.scales() == v1::SCALES_CHANNEL;
  if (on_cube_alone && p.m() <= 64 && p.k() % 128 == 0 && !p.trans_a() && !p.trans_b() &&
      p.b_format() == v1::WEIGHT_FORMAT_NZ) {
    return true;
  }
  return narrower > 256 && p.k() >= 1024;
}

class Quantised final : public GemmOperator {
 public:
  std::string name() const override { return "QuantBatchMatmulV3"; }

  absl::Status RequireTunable(const v1::Problem& problem) const override {
    TT_RETURN_IF_ERROR(RequireKey(problem));
    const v1::Matmul& p = problem.matmul();
    const bool float_bias = p.bias() && p.bias_dtype() != v1::DTYPE_I32;
    return RefuseUnless(
        name(),
        {{!float_bias || p.out_dtype() == v1::DTYPE_BF16 || p.scales() == v1::SCALES_CHANNEL_TOKEN,
          "takes only an i32 bias with an f16 output and no token scales"},
         {!float_bias || p.bias_dtype() == v1::DTYPE_F32 || p.bias_dtype() == p.out_dtype(),
          "takes no 16-bit bias of another type than its output"}});
  }

  Reach ReachOf(const v1::Problem& problem) const override {
    if (!problem.matmul().has_scales()) return Reach::kNever;
    return GoesToFormula(problem.matmul()) ? Reach::kUnlikely : Reach::kLikely;
  }

 private:
  bool IsQuantised() const override { return true; }
};

class Plain final : public GemmOperator {
 public:
  std::string name() const override { return "MatMulV2"; }

  absl::Status RequireTunable(const v1::Problem& problem) const override {
    TT_RETURN_IF_ERROR(RequireKey(problem));
    return RefuseUnless(name(),
                        {{problem.matmul().out_dtype() == problem.matmul().dtype(),
                          "cannot be tuned for an output of another type than the inputs"}});
  }

  Reach ReachOf(const v1::Problem& problem) const override {
    if (!RequireKey(problem).ok()) return Reach::kNever;
    const Reach other = ReachOfMatMulV3(problem.matmul());
    return other == Reach::kSure     ? Reach::kNever
           : other == Reach::kLikely ? Reach::kUnlikely
                                     : Reach::kLikely;
  }

  bool NeedsConfirmation() const override { return true; }
};

}  // namespace

const BankOperator& QuantBatchMatmulV3() {
  static const auto* const op = new Quantised();
  return *op;
}

const BankOperator& MatMulV2() {
  static const auto* const op = new Plain();
  return *op;
}

}  // namespace tiletune::ascend
