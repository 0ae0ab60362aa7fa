#pragma once

#include <string>

#include "absl/status/status.h"
#include "base/system.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// The daemon adds this trailing header to each error of its own. An error without it comes from
// gRPC, as when the daemon cannot be reached.
inline constexpr const char* kDaemonErrorHeader = "tiletune-error";
// The value of kDaemonErrorHeader for an error for which IsTransient holds.
inline constexpr const char* kTransientError = "transient";

inline v1::Error ToError(const absl::Status& status) {
  v1::Error error;
  error.set_code(static_cast<int32_t>(status.code()));
  error.set_message(std::string(status.message()));
  if (IsTransient(status)) error.set_transient(true);
  return error;
}

inline absl::Status ToStatus(const v1::Error& error) {
  const absl::Status status(static_cast<absl::StatusCode>(error.code()), error.message());
  return error.transient() ? AsTransient(status) : status;
}

}  // namespace tiletune
