#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// An error that is the device's and no candidate's. The device is set aside.
inline absl::Status DeviceFault(absl::string_view cause) {
  return absl::UnavailableError(absl::StrCat("device fault: ", cause));
}

inline bool IsDeviceFault(const absl::Status& status) {
  return absl::IsUnavailable(status) && absl::StartsWith(status.message(), "device fault: ");
}

// Owns a device inside a worker process. Any call may crash or hang: the daemon then replaces the
// process. Any call may return a DeviceFault. Tilings are legal for the prepared key.
class Runner {
 public:
  virtual ~Runner() = default;

  // For a stock operator, which reads its tilings from a file once in a process. It comes before
  // any other call, and launches then ignore their tilings.
  virtual absl::Status UseBank(const std::string& /*file*/,
                               std::span<const std::string> /*entries*/) {
    return absl::UnimplementedError("this device has no knowledge bank");
  }

  // Work that is done once and not for each job: opening the device, and compiling into a cache.
  virtual absl::Status Build(const v1::Query& /*key*/) { return absl::OkStatus(); }

  // Makes the inputs and the reference for a canonical key, in place of the previous ones.
  virtual absl::Status Prepare(const v1::Query& key, uint32_t seed) = 0;

  // Gives their memory back.
  virtual void Release() = 0;

  // Launches once into poisoned output and compares it with the reference. Returns the launch's
  // time in microseconds; DATA_LOSS for wrong output; ABORTED for an exception on the device;
  // DEADLINE_EXCEEDED for its timeout; another error if it could not launch.
  virtual absl::StatusOr<double> Check(const v1::Tiling& tiling) = 0;

  // The mean time of up to `launches` launches in a row, in microseconds.
  virtual absl::StatusOr<double> Time(const v1::Tiling& tiling, int launches) = 0;

  // Whether it knows that something else has competed for the device since Prepare.
  virtual bool WasBusy() const { return false; }
};

}  // namespace tiletune
