#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/backend_options.h"
#include "kernels/runner.h"
#include "kernels/space.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// One family of devices. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  // The devices of this family on this host.
  virtual std::vector<v1::Device> Devices() const = 0;

  // The steps by which it looked for them. One that failed, with no device found, means that the
  // host has such a device but cannot use it.
  virtual std::vector<v1::Finding> Findings() const { return {}; }

  // The names of the operator's own kernels.
  virtual std::vector<std::string> RegisteredKernels() const { return {}; }

  // Whether a target's name is of this family, even if it then proves unknown.
  virtual bool Claims(absl::string_view target) const = 0;

  virtual absl::StatusOr<std::string> CanonicalTarget(absl::string_view target) const = 0;

  // Makes the target, kernel and constraints of a query canonical; its problem already is. Fills
  // in an empty kernel version if this host has the target.
  virtual absl::Status Canonicalise(v1::Query& query) const = 0;

  virtual absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const = 0;

  // Called in a worker process only.
  virtual absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& device) const = 0;
};

}  // namespace tiletune
