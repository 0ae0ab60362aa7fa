#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// Owns a device inside a worker process. Any call may crash or hang: the daemon then replaces the
// process. Tilings are legal for the prepared key.
class Runner {
 public:
  virtual ~Runner() = default;

  // Makes the inputs and the reference for a canonical key, in place of the previous ones.
  virtual absl::Status Prepare(const v1::Query& key, uint32_t seed) = 0;

  // Gives their memory back.
  virtual void Release() = 0;

  // Launches once into poisoned output and compares it with the reference. Returns the launch's
  // time in microseconds; DATA_LOSS for wrong output; another error if it could not launch.
  virtual absl::StatusOr<double> Check(const v1::Tiling& tiling) = 0;

  // The mean time of `launches` launches in a row, in microseconds.
  virtual absl::StatusOr<double> Time(const v1::Tiling& tiling, int launches) = 0;
};

}  // namespace tiletune
