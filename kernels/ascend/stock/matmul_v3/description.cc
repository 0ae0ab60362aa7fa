#include "kernels/ascend/stock/matmul_v3/description.h"

#include <algorithm>

#include "base/status_macros.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"

namespace tiletune::ascend {
namespace {

// The gate for deep 16-bit products, in the vendor's matmul_util.cpp.
bool PassesSplitKGate(const v1::Matmul& p) {
  constexpr int64_t kLeastDepth = 27392;
  return p.k() >= kLeastDepth && p.k() / 2 >= std::max(p.m(), p.n());
}

// The gate for a few rows against large 16-bit weights, in the same file.
bool PassesFullLoadGate(const v1::Matmul& p) {
  return p.b_format() != v1::WEIGHT_FORMAT_NZ && !p.trans_a() && p.m() <= 256 && p.k() >= 9216 &&
         p.k() <= 20480 && p.n() > 9216 && p.n() <= 32768 && p.k() % 128 == 0 && p.n() % 128 == 0;
}

// On a 910B3, nearly all shapes that read the bank were of one of these four kinds. A few tall ones
// did not, and each of those costs only a control.
bool IsLikeLoggedReaders(const v1::Matmul& p) {
  const bool is_wide = std::min(p.m(), p.n()) > 1100;
  const bool is_deep = p.k() > 20000;
  const bool is_small_and_deep = p.k() >= 15000 && p.k() / 40 >= std::max(p.m(), p.n());
  const bool is_tall = p.m() >= 15000 && p.k() <= 320;
  return is_wide || is_deep || is_small_and_deep || is_tall;
}

class Description final : public BankOperator {
 public:
  std::string name() const override { return kStockKernel; }

  absl::Status RequireTunable(const v1::Problem& problem) const override {
    TT_RETURN_IF_ERROR(RequireKey(problem));
    const v1::Matmul& matmul = problem.matmul();
    return RefuseUnless(
        name(),
        {{matmul.out_dtype() == matmul.dtype(),
          "cannot be tuned for an output of another type than the inputs"},
         // MatMulV3 takes K from the entry, and not from its operands.
         {BankKey::Of(matmul).k_aligned,
          "cannot be tuned unless K is a multiple of 16 (8 in f32), since the entry would be wrong "
          "for the other values of K that share its key"}});
  }

  Reach ReachOf(const v1::Problem& problem) const override {
    return RequireKey(problem).ok() ? ReachOfMatMulV3(problem.matmul()) : Reach::kNever;
  }

  // BatchMatMulV3 inherits MatMulV3's lookup, whose key has no batch. It then overwrites an entry's
  // tiles, but keeps its usedCoreNum and dbL0C, which may not suit the new tiles.
  std::optional<uint32_t> LeakingId(const v1::Problem& problem) const override {
    const v1::Matmul& matmul = problem.matmul();
    if (matmul.batch() <= 1 || matmul.dtype() == v1::DTYPE_I8) return std::nullopt;
    return EntryId(problem);
  }

 private:
  std::optional<v1::MatmulTiling> TilingOf(const ParsedBankLine& line,
                                           const BankKey& /*key*/) const override {
    const absl::StatusOr<BankEntry> entry = BankEntry::Read(line);
    return entry.ok() ? entry->knowledge.Tiling() : std::nullopt;
  }
};

}  // namespace

const BankOperator& MatMulV3() {
  static const auto* const op = new Description();
  return *op;
}

Reach ReachOfMatMulV3(const v1::Matmul& matmul) {
  if (matmul.dtype() == v1::DTYPE_F32 ? matmul.b_format() == v1::WEIGHT_FORMAT_NZ
                                      : PassesSplitKGate(matmul) || PassesFullLoadGate(matmul)) {
    return Reach::kSure;
  }
  return IsLikeLoggedReaders(matmul) ? Reach::kLikely : Reach::kUnlikely;
}

}  // namespace tiletune::ascend
