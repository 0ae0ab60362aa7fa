#include "kernels/ascend/stock/bank_operator.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/ascend/model/soc.h"
#include "ops/problem.h"
#include "ops/sizes.h"

namespace tiletune {

v1::Tiling NoEntry() {
  v1::Tiling tiling;
  tiling.mutable_matmul()->mutable_ascend()->set_no_entry(true);
  return tiling;
}

namespace ascend {
namespace {

// Adapting a tiling divides by its sizes, so a seed must have them all.
bool HasSizes(const v1::MatmulTiling& t) {
  return std::min({t.used_cores(), t.single_core_m(), t.single_core_n(), t.single_core_k(),
                   t.base_m(), t.base_n(), t.base_k()}) > 0;
}

// Whether a key is that of some problem. The vendor's banks also have types and layouts that no
// problem here has, such as an i8 output or an NZ activation.
bool StandsFor(const BankKey& key, const v1::Matmul& largest) {
  const BankKey own = BankKey::Of(largest);
  return key.a_dtype == own.a_dtype && key.a_format == own.a_format &&
         (key.out_dtype == own.out_dtype || key.out_dtype == BankKey::kBf16);
}

}  // namespace

absl::Status RefuseUnless(absl::string_view op, ProblemRules rules) {
  for (const auto& [holds, what] : rules) {
    if (!holds) return absl::InvalidArgumentError(absl::StrCat(op, " ", what));
  }
  return absl::OkStatus();
}

absl::Status BankOperator::RequireKey(const v1::Problem& problem) const {
  const v1::Matmul& matmul = problem.matmul();
  return RefuseUnless(
      name(),
      {{problem.has_matmul(), "has no softmax"},
       {matmul.batch() == 1, "has no batch"},
       {IsQuantised() || matmul.dtype() != v1::DTYPE_I8, "has no i8"},
       {!IsQuantised() || matmul.has_scales(), "needs a W8A8 problem: i8 with scales"},
       {!IsQuantised() || matmul.out_dtype() != v1::DTYPE_F32, "has no f32 output"},
       {matmul.activation() <= v1::ACTIVATION_NONE, "has no activation"},
       {!matmul.has_lda() && !matmul.has_ldb() && !matmul.has_ldc(), "has no leading dimensions"},
       {std::max({matmul.m(), matmul.n(), matmul.k()}) <= BankKey::kLargestSize,
        "has no size above 2147483615"}});
}

uint32_t BankOperator::EntryId(const v1::Problem& problem) const {
  return BankKey::Of(problem.matmul()).Id();
}

bool BankOperator::RunsOn(absl::string_view target) const {
  const absl::StatusOr<Soc> soc = FindSocOrSibling(target);
  return soc.ok() && soc->arch == kArch910B;
}

// The vendor's loader ignores the value of a line's id, and compares the bytes of its key.
absl::StatusOr<std::optional<std::string>> BankOperator::KeyOfLine(absl::string_view text) const {
  TT_ASSIGN_OR_RETURN(const ParsedBankLine line, ParsedBankLine::Parse(text));
  const absl::StatusOr<BankKey> key = line.KeyFor(name());
  if (!key.ok() || !line.form.ok()) return std::nullopt;
  return key->Bytes();
}

absl::StatusOr<std::optional<BankSeed>> BankOperator::ReadSeed(absl::string_view text) const {
  TT_ASSIGN_OR_RETURN(const ParsedBankLine line, ParsedBankLine::Parse(text));
  const absl::StatusOr<BankKey> key = line.KeyFor(name());
  if (!key.ok()) return std::nullopt;
  BankSeed seed = {.id = key->Id()};
  *seed.problem.mutable_matmul() = key->Problem();
  const absl::StatusOr<v1::Problem> canonical = CanonicalProblem(seed.problem);
  if (!canonical.ok() || !RequireKey(*canonical).ok() || !StandsFor(*key, canonical->matmul()))
    return std::nullopt;
  const std::optional<v1::MatmulTiling> tiling = TilingOf(line, *key);
  if (!tiling || !HasSizes(*tiling)) return std::nullopt;
  *seed.tiling.mutable_matmul() = *tiling;
  return seed;
}

std::optional<double> BankOperator::Distance(const BankSeed& seed,
                                             const v1::Problem& problem) const {
  const BankKey a = BankKey::Of(seed.problem.matmul());
  const BankKey b = BankKey::Of(problem.matmul());
  if (a.a_dtype != b.a_dtype || a.trans_a != b.trans_a || a.trans_b != b.trans_b)
    return std::nullopt;
  return std::abs(Doublings(a.m) - Doublings(b.m)) + std::abs(Doublings(a.n) - Doublings(b.n)) +
         std::abs(Doublings(a.k) - Doublings(b.k));
}

}  // namespace ascend

}  // namespace tiletune
