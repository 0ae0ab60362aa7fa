// toml++, with errors as statuses. Whoever includes this links that library.
#pragma once

#include <algorithm>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

// toml++ 3.3 asserts on some malformed text, such as the line "[;]", before reporting a parse
// error. A mistake in a file must not abort the program.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include "toml++/toml.h"

namespace tiletune {

inline absl::Status ErrorAt(const toml::source_region& place, absl::string_view message) {
  return absl::InvalidArgumentError(absl::StrCat("line ", place.begin.line, ": ", message));
}

inline absl::StatusOr<toml::table> ParseToml(absl::string_view text) {
  // toml++ recurses once for each part of a dotted name, with no limit.
  constexpr int kMostDotsInALine = 256;
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    if (std::ranges::count(line, '.') > kMostDotsInALine)
      return absl::InvalidArgumentError(
          absl::StrCat("a line has over ", kMostDotsInALine, " dots"));
  }
  try {
    return toml::parse(lines);
  } catch (const toml::parse_error& error) {
    return ErrorAt(error.source(), error.what());
  }
}

}  // namespace tiletune
