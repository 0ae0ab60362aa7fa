#include "kernels/ascend/stock/matmul_v3/description.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "ops/problem.h"

namespace tiletune::ascend {
namespace {

// Adapting a tiling divides by its sizes, so a seed must have them all.
bool HasSizes(const BankKnowledge& k) {
  return std::min({k.used_cores, k.single_core_m, k.single_core_n, k.single_core_k, k.base_m,
                   k.base_n, k.base_k}) > 0;
}

double DoublingsBetween(int64_t a, int64_t b) {
  return std::abs(std::log2(static_cast<double>(a) / static_cast<double>(b)));
}

class Description final : public StockOperator {
 public:
  std::string name() const override { return kStockKernel; }

  v1::Tiling NoEntry() const override { return tiletune::NoEntry(); }

  absl::Status RequireTunable(const v1::Problem& problem) const override {
    return RequireStockTunable(problem);
  }

  uint32_t EntryId(const v1::Problem& problem) const override {
    return BankKey::Of(problem.matmul()).Id();
  }

  absl::StatusOr<std::optional<uint32_t>> IdOfLine(absl::string_view text) const override {
    TT_ASSIGN_OR_RETURN(const BankLine line, BankLine::Parse(text));
    if (line.entry.ok()) return line.entry->key.Id();
    const double id = line.id.value_or(-1);
    if (id < 0 || id > UINT32_MAX || id != std::floor(id)) return std::nullopt;
    return static_cast<uint32_t>(id);
  }

  std::string BankFileSuffix() const override {
    return absl::StrCat("_", kStockKernel, "_runtime_kb.json");
  }

  absl::StatusOr<std::optional<BankSeed>> ReadSeed(absl::string_view text) const override {
    TT_ASSIGN_OR_RETURN(const BankLine line, BankLine::Parse(text));
    if (!line.entry.ok()) return std::nullopt;
    const auto& [key, knowledge] = *line.entry;
    const std::optional<v1::MatmulTiling> tiling = knowledge.Tiling();
    BankSeed seed = {.id = key.Id()};
    *seed.problem.mutable_matmul() = key.Problem();
    const absl::StatusOr<v1::Problem> canonical = CanonicalProblem(seed.problem);
    // A key of a type that MatMulV3's problems never have does not survive the round trip.
    if (!tiling || !HasSizes(knowledge) || !canonical.ok() || !RequireBankKey(*canonical).ok() ||
        BankKey::Of(canonical->matmul()).a_dtype != key.a_dtype) {
      return std::nullopt;
    }
    *seed.tiling.mutable_matmul() = *tiling;
    return seed;
  }

  std::optional<double> Distance(const BankSeed& seed, const v1::Problem& problem) const override {
    const BankKey a = BankKey::Of(seed.problem.matmul());
    const BankKey b = BankKey::Of(problem.matmul());
    if (a.a_dtype != b.a_dtype || a.trans_a != b.trans_a || a.trans_b != b.trans_b)
      return std::nullopt;
    return DoublingsBetween(a.m, b.m) + DoublingsBetween(a.n, b.n) + DoublingsBetween(a.k, b.k);
  }
};

}  // namespace

const StockOperator& MatMulV3() {
  static const auto* const op = new Description();
  return *op;
}

}  // namespace tiletune::ascend
