#include "base/line_reader.h"

#include <fstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"

namespace tiletune {

absl::Status ForEachLine(const std::string& path,
                         absl::FunctionRef<absl::Status(absl::string_view, int64_t)> visit) {
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  if (!file.is_open()) return ErrnoError(absl::StatusCode::kInvalidArgument, "cannot read " + path);
  return ForEachLine(file, path, visit);
}

absl::Status ForEachLine(std::istream& file, const std::string& path,
                         absl::FunctionRef<absl::Status(absl::string_view, int64_t)> visit) {
  std::vector<char> buffer(kMaxLineBytes + 1);
  int64_t number = 1;
  const auto at = [&](const absl::Status& status) {
    return status.ok() ? status : WithContext(absl::StrCat(path, ":", number), status);
  };
  while (file.peek() != EOF) {
    if (!file.getline(buffer.data(), std::ssize(buffer))) {
      return at(absl::InvalidArgumentError(
          absl::StrCat("the line is longer than the limit of ", kMaxLineBytes, " bytes")));
    }
    absl::string_view text(buffer.data(), file.gcount() - (file.eof() ? 0 : 1));
    if (absl::StrContains(text, '\0')) {
      return at(absl::InvalidArgumentError(
          "this is not UTF-8 text; if it is UTF-16 or a spreadsheet, save it as UTF-8"));
    }
    absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
    absl::ConsumeSuffix(&text, "\r");
    for (const absl::string_view line : absl::StrSplit(text, '\r')) {
      if (!absl::StripAsciiWhitespace(line).empty()) TT_RETURN_IF_ERROR(at(visit(line, number)));
      ++number;
    }
  }
  if (!file.bad()) return absl::OkStatus();
  return ErrnoError(absl::StatusCode::kInvalidArgument, "cannot read " + path);
}

}  // namespace tiletune
