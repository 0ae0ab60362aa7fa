#pragma once

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace tiletune {

// The files through which the daemons of one host take turns at a device.
class DeviceLock {
 public:
  DeviceLock(const std::filesystem::path& lock_dir, const std::string& device_id)
      : stem_(lock_dir / ("tiletune-" + device_id)) {}

  // Waits until no other daemon on this host is timing on the device, or until `cancelled` returns
  // true. The caller holds the device as long as the returned descriptor is open. While it waits
  // with `is_requested`, IsWanted is true for every daemon.
  absl::StatusOr<UniqueFd> Acquire(absl::FunctionRef<bool()> cancelled, bool is_requested) const;

  // Whether some daemon is waiting for the device with a job that somebody asked for.
  bool IsWanted() const;

 private:
  std::string stem_;
};

}  // namespace tiletune
