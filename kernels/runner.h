#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// The payload that marks a status as a fault of the device.
inline constexpr absl::string_view kDeviceFaultPayload = "tiletune/device_fault";

// Marks an error as the device's fault, and no tiling's. The daemon then sets the device aside.
inline absl::Status AsDeviceFault(absl::Status error) {
  error.SetPayload(kDeviceFaultPayload, absl::Cord());
  return error;
}

inline absl::Status DeviceFault(absl::string_view cause) {
  return AsDeviceFault(absl::UnavailableError(absl::StrCat("device fault: ", cause)));
}

inline bool IsDeviceFault(const absl::Status& status) {
  return status.GetPayload(kDeviceFaultPayload).has_value();
}

// Owns a device inside a worker process. Any call may crash or hang: the daemon then replaces the
// process. Any call may return a DeviceFault. Tilings are legal for the prepared key.
//
// A job calls Build, Compile for each variant, Prepare, Check and Time many times, and Release. A
// worker that replaces a crashed one starts at Prepare.
class Runner {
 public:
  virtual ~Runner() = default;

  // Gives a stock operator the bank that it will read. This is the first call in its process, and
  // launches then ignore the tiling that they are given.
  virtual absl::Status UseBank(const std::string& /*file*/,
                               std::span<const std::string> /*entries*/) {
    return absl::UnimplementedError("this device has no knowledge bank");
  }

  // Opens the device, and loads what the key's kernel needs. No budget pays for it.
  virtual absl::Status Build(const v1::Query& /*key*/) { return absl::OkStatus(); }

  // Compiles one of Space::Variants into a cache that later processes find it in. Several processes
  // may do so at once.
  virtual absl::Status Compile(const v1::Query& /*key*/, const std::string& /*variant*/) {
    return absl::OkStatus();
  }

  // Makes the inputs and the reference for a canonical key, in place of the previous ones.
  virtual absl::Status Prepare(const v1::Query& key, uint32_t seed) = 0;

  // Frees the memory of the prepared inputs and reference.
  virtual void Release() = 0;

  // Launches once into poisoned output and compares it with the reference. Returns the launch's
  // time in microseconds; DATA_LOSS for wrong output; ABORTED for an exception on the device;
  // DEADLINE_EXCEEDED for the device's timeout; another error if the kernel could not be launched.
  virtual absl::StatusOr<double> Check(const v1::Tiling& tiling) = 0;

  // The mean time of up to `launches` launches in a row, in microseconds.
  virtual absl::StatusOr<double> Time(const v1::Tiling& tiling, int launches) = 0;

  // Check and Time for the rival that Space::RivalName names, on the same inputs.
  virtual absl::StatusOr<double> CheckRival() {
    return absl::UnimplementedError("this device has no rival");
  }
  virtual absl::StatusOr<double> TimeRival(int /*launches*/) {
    return absl::UnimplementedError("this device has no rival");
  }

  // What the runner can find out about how its device is timed, on the prepared problem.
  virtual std::vector<v1::Finding> Examine() { return {}; }

  // Whether other work is known to have competed for the device during the latest Check or Time.
  // The daemon then throws that call's time away.
  virtual bool WasBusy() const { return false; }
};

}  // namespace tiletune
