// Numbers as spreadsheets save them. What could be read in two ways is refused.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune::workload {

// "128", or a list of sizes and ranges: "1|8|128", "1..8", "16..256+16", "1..4096*2".
absl::StatusOr<std::vector<int32_t>> ParseSizes(absl::string_view text);

// The same for a cell of a table, in which "14,336" might as well be one number.
absl::StatusOr<std::vector<int32_t>> ParseSizesCell(absl::string_view text);

// Finite and not negative, with a decimal point or comma.
absl::StatusOr<double> ParseAmount(absl::string_view text);

}  // namespace tiletune::workload
