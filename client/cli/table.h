#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace tiletune::cli {

// Rows of text in aligned columns.
class Table {
 public:
  void Add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }

  // Control characters in a cell are shown as spaces, so that stored text cannot drive the
  // terminal.
  void Print(std::ostream& out) const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tiletune::cli
