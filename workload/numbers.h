// Parses numbers as spreadsheets save them. Text that could be read in two ways is refused.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune::workload {

// Accepts "4096.0", which is how a data frame saves integers in a column that has an empty cell.
absl::StatusOr<int32_t> ParseWhole(absl::string_view text);

// Parses a size such as "128", or a list of sizes and ranges: "1|8|128", "1..8", "16..256+16",
// "1..4096*2".
absl::StatusOr<std::vector<int32_t>> ParseSizes(absl::string_view text);

// ParseSizes for a cell of a table. Refuses "14,336", which could be one number or a list of two.
absl::StatusOr<std::vector<int32_t>> ParseSizesCell(absl::string_view text);

// Parses a finite number of 0 or more, written with a decimal point or a decimal comma.
absl::StatusOr<double> ParseAmount(absl::string_view text);

}  // namespace tiletune::workload
