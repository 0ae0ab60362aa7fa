#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "ops/sizes.h"
#include "tests/support/toy/toy.h"

namespace tiletune::test {
namespace {

// An id holds the rows above this many columns.
constexpr int kMostColumns = 1000;

class Stock final : public StockOperator {
 public:
  std::string name() const override { return "ToyStock"; }

  v1::Tiling NoEntry() const override {
    v1::Tiling tiling;
    tiling.mutable_named();
    return tiling;
  }

  absl::Status RequireTunable(const v1::Problem& problem) const override {
    if (problem.named().op() == "shift" && SizeNamed(problem, "columns") < kMostColumns)
      return absl::OkStatus();
    return absl::InvalidArgumentError("ToyStock takes only narrow shifts");
  }

  uint32_t EntryId(const v1::Problem& problem) const override {
    return SizeNamed(problem, "rows") * kMostColumns + SizeNamed(problem, "columns");
  }

  absl::StatusOr<std::optional<std::string>> KeyOfLine(absl::string_view line) const override {
    TT_ASSIGN_OR_RETURN(const BankSeed seed, Read(line));
    return std::to_string(seed.id);
  }

  std::string BankFileSuffix() const override { return "ToyStock.bank"; }

  absl::StatusOr<std::optional<BankSeed>> ReadSeed(absl::string_view line) const override {
    TT_ASSIGN_OR_RETURN(BankSeed seed, Read(line));
    return seed;
  }

  std::optional<double> Distance(const BankSeed& seed, const v1::Problem& problem) const override {
    return std::abs(Doublings(SizeNamed(seed.problem, "rows")) -
                    Doublings(SizeNamed(problem, "rows")));
  }

 private:
  static absl::StatusOr<BankSeed> Read(absl::string_view line) {
    const std::pair<std::string, std::string> words = absl::StrSplit(line, ' ');
    BankSeed seed;
    int block = 0;
    if (!absl::SimpleAtoi(words.first, &seed.id) || !absl::SimpleAtoi(words.second, &block)) {
      return absl::InvalidArgumentError("expected ID BLOCK");
    }
    TT_RETURN_IF_ERROR(
        ShiftOperator().SetField(seed.problem, "rows", std::to_string(seed.id / kMostColumns)));
    TT_RETURN_IF_ERROR(
        ShiftOperator().SetField(seed.problem, "columns", std::to_string(seed.id % kMostColumns)));
    seed.tiling = BlockTiling(block);
    return seed;
  }
};

}  // namespace

const StockOperator& ToyStock() {
  static const Stock op;
  return op;
}

}  // namespace tiletune::test
