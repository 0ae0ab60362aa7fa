// Checks of single request fields, whose errors name the field.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "google/protobuf/unknown_field_set.h"

namespace tiletune {

inline absl::Status RequireAtLeast(absl::string_view field, int64_t value, int64_t least) {
  if (value >= least) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, " must be at least ", least, ", not ", value));
}

template <typename Enum>
absl::Status RequireKnownValue(absl::string_view field, Enum value) {
  if (google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value) != nullptr) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(field, " has the unknown value ", static_cast<int>(value)));
}

// Refuses a message with a field that this release does not know. A newer client's field may change
// which tilings are legal, so it cannot be ignored.
inline absl::Status RequireKnownFields(absl::string_view name,
                                       const google::protobuf::Message& message) {
  const auto& unknown = message.GetReflection()->GetUnknownFields(message);
  if (unknown.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(name, " has field number ",
                                                 unknown.field(0).number(),
                                                 ", which this release of tiletune does not know"));
}

}  // namespace tiletune
