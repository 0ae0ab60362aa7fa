#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tiletune::workload {

using Cells = std::vector<std::string>;

// Splits lines into rows of cells. A quoted cell may span lines. The splitter is written here
// because no CSV library is packaged by both Debian and conda-forge.
class CsvSplitter {
 public:
  using Visit = std::function<absl::Status(const Cells&)>;

  CsvSplitter(char separator, Visit visit) : separator_(separator), visit_(std::move(visit)) {}

  // Visits the row that the line ends, unless all its cells are empty.
  absl::Status Feed(absl::string_view line);

  // Ends the CSV input, and fails if a quoted cell is still open.
  absl::Status Finish() const;

 private:
  enum class State { kStart, kPlain, kQuoted, kAfterQuote };

  void EndCell();

  char separator_;
  Visit visit_;
  Cells cells_;
  std::string cell_;
  State state_ = State::kStart;
  size_t row_bytes_ = 0;
};

// A column's name without case or separators, so that "Trans-B" and "trans_b" compare equal.
std::string ColumnKey(absl::string_view name);

// Joins cells into one line of CSV. Control characters become spaces, and a cell that a spreadsheet
// would run as a formula gets an apostrophe in front.
std::string JoinCsv(const Cells& cells);

// Removes the apostrophe that JoinCsv puts in front of a cell that looks like a formula.
absl::string_view WithoutGuard(absl::string_view cell);

}  // namespace tiletune::workload
