#include "workload/csv.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/line_reader.h"
#include "base/printable.h"

namespace tiletune::workload {
namespace {

bool NeedsGuard(absl::string_view cell) {
  // A spreadsheet may trim a cell before it looks for a formula.
  cell = absl::StripLeadingAsciiWhitespace(cell);
  int64_t number = 0;
  return !cell.empty() && absl::StrContains("=+-@'", cell.front()) &&
         !absl::SimpleAtoi(cell, &number);
}

}  // namespace

void CsvSplitter::EndCell() {
  cells_.emplace_back(absl::StripAsciiWhitespace(cell_));
  cell_.clear();
  state_ = State::kStart;
}

absl::Status CsvSplitter::Feed(absl::string_view line) {
  row_bytes_ += line.size() + 1;
  // A quote that is never closed must not pull the rest of the file into one cell.
  if (row_bytes_ > 2 * kMaxLineBytes) return Finish();
  for (const char c : line) {
    if (state_ == State::kQuoted) {
      if (c == '"') {
        state_ = State::kAfterQuote;
        continue;
      }
    } else if (c == separator_) {
      EndCell();
      continue;
    } else if (c == '"' && state_ != State::kPlain) {
      // The quote either opens the cell, or is the second of a pair that stands for one quote.
      if (std::exchange(state_, State::kQuoted) == State::kStart) continue;
    } else if (state_ != State::kStart || !absl::ascii_isblank(c)) {
      state_ = State::kPlain;
    }
    cell_ += c;
  }
  if (state_ == State::kQuoted) {
    cell_ += '\n';
    return absl::OkStatus();
  }
  EndCell();
  row_bytes_ = 0;
  absl::Status status =
      std::ranges::all_of(cells_, &std::string::empty) ? absl::OkStatus() : visit_(cells_);
  cells_.clear();
  return status;
}

absl::Status CsvSplitter::Finish() const {
  return row_bytes_ == 0 ? absl::OkStatus() : absl::InvalidArgumentError("a quote is never closed");
}

std::string ColumnKey(absl::string_view name) {
  std::string key = absl::AsciiStrToLower(name);
  std::erase_if(key, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return key;
}

std::string JoinCsv(const Cells& cells) {
  return absl::StrJoin(cells, ",", [](std::string* out, const std::string& text) {
    const std::string cell = Printable(text);
    const bool quoted = cell.find_first_of(",;\"") != std::string::npos;
    absl::StrAppend(out, quoted ? "\"" : "", NeedsGuard(cell) ? "'" : "",
                    absl::StrReplaceAll(cell, {{"\"", "\"\""}}), quoted ? "\"" : "");
  });
}

absl::string_view WithoutGuard(absl::string_view cell) {
  return absl::StartsWith(cell, "'") ? cell.substr(1) : cell;
}

}  // namespace tiletune::workload
