#pragma once

#include <initializer_list>
#include <utility>

#include "kernels/ascend/stock/bank_line.h"
#include "kernels/stock_operator.h"

namespace tiletune {

// The tiling that stands for an Ascend stock operator's own choice, with no entry in its bank.
v1::Tiling NoEntry();
inline bool IsNoEntry(const v1::Tiling& tiling) { return tiling.matmul().ascend().no_entry(); }

namespace ascend {

// Rules about a problem, each with the words that follow an operator's name if it is broken.
using ProblemRules = std::initializer_list<std::pair<bool, const char*>>;

// INVALID_ARGUMENT for the first rule that is broken.
absl::Status RefuseUnless(absl::string_view op, ProblemRules rules);

// What the descriptions of the vendor's matmul operators share: all have the same key and file.
class BankOperator : public StockOperator {
 public:
  // INVALID_ARGUMENT unless the operator's bank has a key for this canonical problem.
  absl::Status RequireKey(const v1::Problem& problem) const;

  v1::Tiling NoEntry() const final { return tiletune::NoEntry(); }
  uint32_t EntryId(const v1::Problem& problem) const final;
  absl::StatusOr<std::optional<std::string>> KeyOfLine(absl::string_view text) const final;
  bool RunsOn(absl::string_view target) const final;
  std::string BankFileSuffix() const final { return BankFileSuffixOf(name()); }
  absl::StatusOr<std::optional<BankSeed>> ReadSeed(absl::string_view text) const final;
  std::optional<double> Distance(const BankSeed& seed, const v1::Problem& problem) const final;

 private:
  // Whether the operator runs W8A8 problems, and then no others.
  virtual bool IsQuantised() const { return false; }
  // The tiling of a line that has this key; nothing if the space has no such kind of tiling.
  virtual std::optional<v1::MatmulTiling> TilingOf(const ParsedBankLine& line,
                                                   const BankKey& key) const = 0;
};

}  // namespace ascend

}  // namespace tiletune
