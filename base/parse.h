// Values as people type them. Errors quote the text; callers add the field's name.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune {

// Decimal only, so that 010 is ten.
absl::StatusOr<int32_t> ParseInt32(absl::string_view text);

// "4096", "64KiB", "1.5G" or "8 GB". Units are powers of 1024.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text);

// "2s", "500ms", "1m30s", or a bare number of seconds.
absl::StatusOr<double> ParseSeconds(absl::string_view text);

// on, true, yes or 1; off, false, no or 0.
absl::StatusOr<bool> ParseSwitch(absl::string_view text);

// "<context>: <message>" with the same code; OK stays OK.
absl::Status WithContext(absl::string_view context, const absl::Status& status);

template <typename T>
absl::StatusOr<T> WithContext(absl::string_view context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return WithContext(context, result.status());
}

}  // namespace tiletune
