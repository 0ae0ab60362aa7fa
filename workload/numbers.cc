#include "workload/numbers.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "api/limits.h"
#include "base/parse.h"
#include "base/status_macros.h"

namespace tiletune::workload {
namespace {

// Whether `mark` could be a thousands separator in `text`, as the comma is in "14,336".
bool LooksGrouped(absl::string_view text, char mark) {
  const std::vector<absl::string_view> groups = absl::StrSplit(text, mark);
  const auto digits = [](absl::string_view group) {
    return !group.empty() && std::ranges::all_of(group, absl::ascii_isdigit);
  };
  return groups.size() > 1 && groups[0].size() <= 3 && groups[0] != "0" &&
         std::ranges::all_of(groups, digits) &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](auto group) { return group.size() == 3; });
}

absl::Status AppendRange(absl::string_view first, absl::string_view rest,
                         std::vector<int32_t>& sizes) {
  const size_t sign = rest.find_first_of("+*");
  const bool multiplies = sign != absl::string_view::npos && rest[sign] == '*';
  TT_ASSIGN_OR_RETURN(const int32_t low, ParseWhole(first));
  TT_ASSIGN_OR_RETURN(const int32_t high, ParseWhole(rest.substr(0, sign)));
  TT_ASSIGN_OR_RETURN(const int32_t step,
                      ParseWhole(sign == absl::string_view::npos ? "1" : rest.substr(sign + 1)));
  if (low < 1 || high < low || step < (multiplies ? 2 : 1)) {
    return absl::InvalidArgumentError("a range must start at 1 or more, and rise");
  }
  for (int64_t size = low; size <= high; size = multiplies ? size * step : size + step) {
    if (std::ssize(sizes) >= kMaxWorkloadProblems) {
      return absl::ResourceExhaustedError(
          absl::StrCat("it expands to more than the limit of ", kMaxWorkloadProblems, " sizes"));
    }
    sizes.push_back(static_cast<int32_t>(size));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int32_t> ParseWhole(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t point = text.find('.');
  const bool zeros = point != absl::string_view::npos && !LooksGrouped(text, '.') &&
                     text.find_first_not_of('0', point + 1) == absl::string_view::npos;
  return ParseInt32(zeros ? text.substr(0, point) : text);
}

absl::StatusOr<std::vector<int32_t>> ParseSizes(absl::string_view text) {
  std::vector<int32_t> sizes;
  for (const absl::string_view item : absl::StrSplit(text, absl::ByAnyChar(",;|"))) {
    if (const size_t dots = item.find(".."); dots != absl::string_view::npos) {
      TT_RETURN_IF_ERROR(AppendRange(item.substr(0, dots), item.substr(dots + 2), sizes));
    } else {
      TT_ASSIGN_OR_RETURN(sizes.emplace_back(), ParseWhole(item));
    }
  }
  if (std::ranges::min(sizes) >= 1) return sizes;
  return absl::InvalidArgumentError(
      absl::StrCat("a size must be at least 1, not ", std::ranges::min(sizes)));
}

absl::StatusOr<std::vector<int32_t>> ParseSizesCell(absl::string_view text) {
  if (!LooksGrouped(text, ',')) return ParseSizes(text);
  return absl::InvalidArgumentError(absl::StrCat(
      "\"", text, "\" could be one number or a list; write ",
      absl::StrReplaceAll(text, {{",", ""}}), " or ", absl::StrReplaceAll(text, {{",", "|"}})));
}

absl::StatusOr<double> ParseAmount(absl::string_view text) {
  if (LooksGrouped(text, ',')) {
    return absl::InvalidArgumentError(absl::StrCat(
        "in \"", text, "\" the comma could mark thousands or decimals; use only a decimal point"));
  }
  // The cap on one amount keeps the sum of a workload's weights finite.
  constexpr double kLargest = 1e100;
  double value = 0;
  if (absl::SimpleAtod(absl::StrReplaceAll(text, {{",", "."}}), &value) && value >= 0 &&
      value <= kLargest) {
    return value;
  }
  return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is not a number of 0 or more"));
}

}  // namespace tiletune::workload
