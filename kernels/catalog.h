#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace tiletune {

// All back ends, behind the one function that builds keys. Thread-safe.
class Catalog {
 public:
  // The first device of the first back end that has one gives the default target.
  explicit Catalog(std::vector<std::unique_ptr<Backend>> backends);

  const std::vector<v1::Device>& devices() const { return devices_; }

  // Validates a query and returns its canonical form, for tuning and lookup alike. The kernel
  // version stays empty only if the query names none and this host lacks the target.
  absl::StatusOr<v1::Query> MakeKey(const v1::Query& query) const;

  // Resolves an alias such as "cpu".
  absl::StatusOr<std::string> CanonicalTarget(const std::string& target) const;

  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const;

  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(absl::string_view device_id) const;

 private:
  absl::StatusOr<const Backend*> BackendOf(absl::string_view target) const;

  std::vector<std::unique_ptr<Backend>> backends_;
  std::vector<v1::Device> devices_;
};

// The back ends that ship, accelerators first.
std::vector<std::unique_ptr<Backend>> BuiltInBackends();

}  // namespace tiletune
