#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace tiletune {

// The back ends of a daemon or a worker. The catalog builds every key, and hands each call to the
// back end of its target, unless another adopts its kernel. Thread-safe.
class Catalog {
 public:
  // The first device of the first back end that has one gives the default target. If an earlier
  // back end has found a device that it cannot use, there is no default target.
  explicit Catalog(std::vector<std::unique_ptr<Backend>> backends);

  const std::vector<v1::Device>& devices() const { return devices_; }

  std::vector<v1::Finding> Findings() const;
  std::vector<std::string> RegisteredKernels(absl::string_view target) const;

  // FAILED_PRECONDITION, with the reason, unless this host has a device of a canonical target.
  absl::Status RequireDevice(absl::string_view target) const;

  // Validates a query and returns its canonical form, for tuning and lookup alike. The kernel
  // version stays empty only if the query names none and this host lacks the target.
  absl::StatusOr<v1::Query> MakeKey(const v1::Query& query) const;

  // Resolves a target's alias, such as "cpu".
  absl::StatusOr<std::string> CanonicalTarget(const std::string& target) const;

  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const;

  absl::Status RequireRunnable(const v1::Query& key) const;

  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& device) const;
  Environment WorkerEnvironment(const v1::Device& device) const;

  absl::StatusOr<const Backend*> BackendOf(absl::string_view target) const;

 private:
  // The back end that adopts a query, or null.
  const Backend* AdopterOf(const v1::Query& query) const;
  absl::StatusOr<const Backend*> BackendOfKey(const v1::Query& key) const;
  absl::StatusOr<std::string> DefaultTargetOf(const v1::Query& query, const Backend* adopter) const;

  std::vector<std::unique_ptr<Backend>> backends_;
  std::vector<v1::Device> devices_;
  absl::StatusOr<std::string> default_target_;
};

// The back ends that ship, accelerators first.
std::vector<std::unique_ptr<Backend>> BuiltInBackends(const BackendOptions& options = {});

}  // namespace tiletune
