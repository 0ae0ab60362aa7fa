#include "base/line_reader.h"

#include <filesystem>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"

namespace tiletune {

absl::Status ForEachLine(const std::string& path,
                         absl::FunctionRef<absl::Status(absl::string_view, int64_t)> visit) {
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::vector<char> buffer(kMaxLineBytes + 1);
  for (int64_t number = 1; file.peek() != EOF; ++number) {
    const auto at = [&](const absl::Status& status) {
      return status.ok() ? status : WithContext(absl::StrCat(path, ":", number), status);
    };
    if (!file.getline(buffer.data(), std::ssize(buffer))) {
      return at(absl::InvalidArgumentError(
          absl::StrCat("the line is longer than the limit of ", kMaxLineBytes, " bytes")));
    }
    absl::string_view line(buffer.data(), file.gcount() - (file.eof() ? 0 : 1));
    if (absl::StrContains(line, '\0')) {
      return at(absl::InvalidArgumentError(
          "this is not UTF-8 text; if it is UTF-16 or a spreadsheet, save it as UTF-8"));
    }
    absl::ConsumePrefix(&line, "\xEF\xBB\xBF");
    absl::ConsumeSuffix(&line, "\r");
    if (!absl::StripAsciiWhitespace(line).empty()) TT_RETURN_IF_ERROR(at(visit(line, number)));
  }
  if (file.is_open() && !file.bad()) return absl::OkStatus();
  return ErrnoError(absl::StatusCode::kInvalidArgument, "cannot read " + path);
}

}  // namespace tiletune
