#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace tiletune {

// All back ends, behind the one function that builds keys. Thread-safe.
class Catalog {
 public:
  // The first device of the first back end that has one gives the default target. If a back end
  // before it has a device that it cannot use, there is no default.
  explicit Catalog(std::vector<std::unique_ptr<Backend>> backends);

  const std::vector<v1::Device>& devices() const { return devices_; }

  std::vector<v1::Finding> Findings() const;
  std::vector<std::string> RegisteredKernels(absl::string_view target) const;

  // FAILED_PRECONDITION, with the reason, unless this host has a device of a canonical target.
  absl::Status RequireDevice(absl::string_view target) const;

  // Validates a query and returns its canonical form, for tuning and lookup alike. The kernel
  // version stays empty only if the query names none and this host lacks the target.
  absl::StatusOr<v1::Query> MakeKey(const v1::Query& query) const;

  // Resolves an alias such as "cpu".
  absl::StatusOr<std::string> CanonicalTarget(const std::string& target) const;

  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const;

  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& device) const;

 private:
  absl::StatusOr<const Backend*> BackendOf(absl::string_view target) const;

  std::vector<std::unique_ptr<Backend>> backends_;
  std::vector<v1::Device> devices_;
  absl::StatusOr<std::string> default_target_;
};

// The back ends that ship, accelerators first.
std::vector<std::unique_ptr<Backend>> BuiltInBackends(const BackendOptions& options = {});

}  // namespace tiletune
