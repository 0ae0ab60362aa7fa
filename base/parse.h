// Parsers for values as people type them. Errors quote the text, and callers add the field's name.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune {

// Parses a decimal integer. A leading zero does not mean octal, so 010 is ten.
absl::StatusOr<int32_t> ParseInt32(absl::string_view text);

// Parses a size such as "4096", "64KiB", "1.5G" or "8 GB". Units are powers of 1024.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text);

// Parses a duration such as "2s", "500ms" or "1m30s", or a bare number of seconds.
absl::StatusOr<double> ParseSeconds(absl::string_view text);

// Parses on, true, yes or 1 as true, and off, false, no or 0 as false.
absl::StatusOr<bool> ParseSwitch(absl::string_view text);

// Changes an error's message to "<context>: <message>", and keeps its code and payloads. An OK
// status stays OK.
absl::Status WithContext(absl::string_view context, const absl::Status& status);

template <typename T>
absl::StatusOr<T> WithContext(absl::string_view context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return WithContext(context, result.status());
}

}  // namespace tiletune
