#include "client/cli/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/printable.h"

namespace tiletune::cli {

void Table::Print(std::ostream& out) const {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] + kGap - row[i].size(), ' ');
    line = Printable(line);
    absl::StripTrailingAsciiWhitespace(&line);
    out << line << '\n';
  }
}

}  // namespace tiletune::cli
