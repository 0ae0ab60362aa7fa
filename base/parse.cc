#include "base/parse.h"

#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/printable.h"

namespace tiletune {
namespace {

absl::Status NotA(absl::string_view text, absl::string_view expected) {
  return absl::InvalidArgumentError(absl::StrCat("\"", Excerpt(text), "\" is not ", expected));
}

}  // namespace

absl::StatusOr<int32_t> ParseInt32(absl::string_view text) {
  int32_t value = 0;
  if (absl::SimpleAtoi(text, &value)) return value;
  return NotA(text, "a whole number of at most 2147483647");
}

absl::StatusOr<int64_t> ParseBytes(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view number = lower;
  if (!absl::ConsumeSuffix(&number, "ib")) absl::ConsumeSuffix(&number, "b");
  const size_t unit =
      number.empty() ? std::string::npos : absl::string_view("kmgt").find(number.back());
  if (unit != std::string::npos) number.remove_suffix(1);
  double value = 0;
  if (absl::SimpleAtod(number, &value)) {
    if (unit != std::string::npos) value = std::ldexp(value, 10 * static_cast<int>(unit + 1));
    if (value >= 0 && value < 0x1p62) return static_cast<int64_t>(value);
  }
  return NotA(text, "a size such as 4096, 64KiB or 8GiB");
}

absl::StatusOr<double> ParseSeconds(absl::string_view text) {
  if (double seconds = 0; absl::SimpleAtod(text, &seconds)) return seconds;
  if (absl::Duration duration; absl::ParseDuration(absl::AsciiStrToLower(text), &duration)) {
    return absl::ToDoubleSeconds(duration);
  }
  return NotA(text, "a duration such as 500ms, 2s or 5m");
}

absl::StatusOr<bool> ParseSwitch(absl::string_view text) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (word == "on" || word == "off") return word == "on";
  // Data frame libraries write a boolean column that has gaps as 1.0 and 0.0.
  if (word == "1.0" || word == "0.0") return word == "1.0";
  if (bool value = false; absl::SimpleAtob(word, &value)) return value;
  return NotA(text, "on or off");
}

absl::Status WithContext(absl::string_view context, const absl::Status& status) {
  absl::Status result(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](absl::string_view type, const absl::Cord& payload) { result.SetPayload(type, payload); });
  return result;
}

}  // namespace tiletune
