#pragma once

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace tiletune {

// Waits until no other daemon on this host is timing on the device, or until `cancelled` returns
// true. The caller holds the device as long as the returned descriptor is open.
absl::StatusOr<UniqueFd> LockDevice(const std::filesystem::path& lock_dir,
                                    const std::string& device_id,
                                    absl::FunctionRef<bool()> cancelled);

}  // namespace tiletune
