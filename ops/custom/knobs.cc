#include "ops/custom/knobs.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "base/printable.h"

namespace tiletune {
namespace {

using google::protobuf::Value;

// These limits keep a record within the size that an import accepts. The Python package has them
// too.
constexpr int kMostKnobs = 32;
constexpr size_t kLongestText = 64;
// JSON's numbers hold whole numbers exactly only up to this size.
constexpr double kLargestInteger = 0x1p53;

bool IsKnobValue(const Value& value) {
  const double number = value.number_value();
  return value.has_bool_value() ||
         (value.has_number_value() && number == std::floor(number) &&
          std::abs(number) <= kLargestInteger) ||
         (value.has_string_value() && value.string_value().size() <= kLongestText &&
          std::ranges::all_of(value.string_value(), absl::ascii_isprint));
}

}  // namespace

std::string TextOfKnob(const Value& value) {
  if (value.has_bool_value()) return value.bool_value() ? "true" : "false";
  if (value.has_number_value()) return absl::StrFormat("%.17g", value.number_value());
  return Excerpt(value.string_value());
}

FieldTexts TextsOfKnobs(const google::protobuf::Struct& knobs) {
  FieldTexts texts;
  for (const auto& [name, value] : knobs.fields()) texts[Excerpt(name)] = TextOfKnob(value);
  return texts;
}

bool CheckKnobForms(const google::protobuf::Struct& knobs, Violations& violations) {
  if (!violations.Require(knobs.fields_size() <= kMostKnobs, "a kernel has at most %d knobs",
                          kMostKnobs)) {
    return false;
  }
  return std::ranges::all_of(knobs.fields(), [&](const auto& knob) {
    return violations.Require(IsIdentifier(knob.first), "\"%s\" cannot be a knob's name",
                              Excerpt(knob.first)) &&
           violations.Require(IsKnobValue(knob.second),
                              "%s must be an integer, a boolean or up to %d printable characters",
                              knob.first, kLongestText);
  });
}

bool IsIdentifier(absl::string_view name) {
  return !name.empty() && name.size() <= kLongestText &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

}  // namespace tiletune
