#pragma once

#include <string>

#include "absl/status/status.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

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
