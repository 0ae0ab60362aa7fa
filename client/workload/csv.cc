#include "client/workload/csv.h"

#include <csv.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/line_reader.h"

namespace tiletune::workload {
namespace {

bool NeedsGuard(absl::string_view cell) {
  int64_t number = 0;
  return !cell.empty() && absl::StrContains("=+-@\t\r'", cell.front()) &&
         !absl::SimpleAtoi(cell, &number);
}

}  // namespace

CsvSplitter::CsvSplitter(char separator, Visit visit)
    : parser_(std::make_unique<csv_parser>()), visit_(std::move(visit)) {
  csv_init(parser_.get(), 0);
  csv_set_delim(parser_.get(), separator);
  csv_set_blk_size(parser_.get(), kMaxLineBytes / 16);
}

CsvSplitter::~CsvSplitter() { csv_free(parser_.get()); }

absl::Status CsvSplitter::Feed(absl::string_view line) {
  row_bytes_ += line.size() + 1;
  if (row_bytes_ > 2 * kMaxLineBytes) return Finish();
  const auto end_cell = [](void* text, size_t size, void* self) {
    const absl::string_view cell(static_cast<const char*>(text), size);
    static_cast<CsvSplitter*>(self)->cells_.emplace_back(absl::StripAsciiWhitespace(cell));
  };
  const auto end_row = [](int /*terminator*/, void* self) {
    static_cast<CsvSplitter*>(self)->row_ended_ = true;
  };
  csv_parse(parser_.get(), line.data(), line.size(), end_cell, end_row, this);
  csv_parse(parser_.get(), "\n", 1, end_cell, end_row, this);
  if (!std::exchange(row_ended_, false)) return absl::OkStatus();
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
  return absl::StrJoin(cells, ",", [](std::string* out, const std::string& cell) {
    const bool quoted = cell.find_first_of(",;\t\"\r\n") != std::string::npos;
    absl::StrAppend(out, quoted ? "\"" : "", NeedsGuard(cell) ? "'" : "",
                    absl::StrReplaceAll(cell, {{"\"", "\"\""}}), quoted ? "\"" : "");
  });
}

absl::string_view WithoutGuard(absl::string_view cell) {
  return absl::StartsWith(cell, "'") ? cell.substr(1) : cell;
}

}  // namespace tiletune::workload
