#pragma once

#include <string>

#include "absl/status/status.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// The daemon adds this trailing header to each error of its own. An error without it comes from
// gRPC, as when the daemon cannot be reached.
inline constexpr const char* kDaemonErrorHeader = "tiletune-error";

inline v1::Error ToError(const absl::Status& status) {
  v1::Error error;
  error.set_code(static_cast<int32_t>(status.code()));
  error.set_message(std::string(status.message()));
  return error;
}

inline absl::Status ToStatus(const v1::Error& error) {
  return {static_cast<absl::StatusCode>(error.code()), error.message()};
}

}  // namespace tiletune
