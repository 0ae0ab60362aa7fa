// The lines and files of a CANN knowledge bank, whichever operator they are for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/ascend/stock/bank_key.h"

namespace tiletune::ascend {

// The fields of an entry's tiling, which the vendor calls its "knowledge", in the file's order.
using Knowledge = std::vector<std::pair<std::string, int32_t>>;

// The line that gives `op` this knowledge for a key.
std::string FormatBankLine(absl::string_view op, const BankKey& key, const Knowledge& knowledge);

// A line of a bank, as far as it can be read: another tool may have written it.
struct ParsedBankLine {
  // Fails only if the line is not a JSON object.
  static absl::StatusOr<ParsedBankLine> Parse(absl::string_view line);

  // The key, if the line is an entry of this operator for a single product.
  absl::StatusOr<BankKey> KeyFor(absl::string_view wanted_op) const;
  // A field of the knowledge, which must be a whole number.
  absl::StatusOr<int32_t> Count(const std::string& name) const;

  std::string op;
  std::optional<double> id;
  absl::StatusOr<BankKey> key;
  // OK if the vendor's loader takes the line, and `key` is all that there is to its key. A line
  // that fails this can still be a seed.
  absl::Status form;
  std::map<std::string, absl::StatusOr<int32_t>> knowledge;
};

// How the names of an operator's bank files end.
std::string BankFileSuffixOf(absl::string_view op);

// The file in which an operator looks for its entries, relative to a bank's folder.
std::string BankFileOf(absl::string_view op, absl::string_view soc, int cube_cores);

}  // namespace tiletune::ascend
