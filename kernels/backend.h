#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/child_process.h"
#include "kernels/backend_options.h"
#include "kernels/runner.h"
#include "kernels/space.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// What `doctor` does on the devices of a back end. The queries have no target.
struct DoctorPlan {
  // Small queries that are run on each device. Of those for one stock operator, only a thorough
  // diagnosis runs any after the first that succeeds.
  std::vector<v1::Query> probes;
  // Queries on which a thorough diagnosis runs a short search.
  std::vector<v1::Query> searches;
  // Tilings of one family run the same code, so one tiling of each family is launched.
  std::string (*family_of)(const v1::Tiling&) = [](const v1::Tiling&) {
    return std::string("launch");
  };
  // What a user should do when a kernel cannot be loaded, or the device is at fault.
  std::string (*advice_for)(const absl::Status&) = [](const absl::Status&) {
    return std::string("report this message");
  };
};

// Everything that is particular to one family of devices, such as CPUs or Ascend NPUs. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  // This back end's devices on this host.
  virtual std::vector<v1::Device> Devices() const = 0;

  // The steps by which the back end looked for its devices. A failed step, with no device found,
  // means that the host has such a device but cannot use it.
  virtual std::vector<v1::Finding> Findings() const { return {}; }

  // The steps by which the back end loaded users' kernels. A failed one costs only its kernel.
  virtual std::vector<v1::Finding> KernelFindings() const { return {}; }

  // The names of the users' kernels that were registered when the daemon started.
  virtual std::vector<std::string> RegisteredKernels() const { return {}; }

  // Whether a target's name is of this family, even if no such target exists.
  virtual bool Claims(absl::string_view target) const = 0;

  // Whether a query's kernel is this back end's, whoever claims its target. The query's problem is
  // canonical.
  virtual bool Adopts(const v1::Query& /*query*/) const { return false; }

  // For an adopted query without a target: how the id of a device for it starts. Empty if the
  // default target will do.
  virtual std::string HomeDeviceOf(const v1::Query& /*query*/) const { return ""; }

  // Returns a target's canonical name, given an alias or the name in another letter case.
  virtual absl::StatusOr<std::string> CanonicalTarget(absl::string_view target) const = 0;

  // Makes the target, kernel and constraints of a query canonical; its problem already is. Fills
  // in an empty kernel version if this host has the target. Refuses an operator that the back end
  // has no kernel for.
  virtual absl::Status Canonicalise(v1::Query& query) const = 0;

  virtual absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const = 0;

  // Why this daemon could not run a key even on a device of its target, if it could not.
  virtual absl::Status RequireRunnable(const v1::Query& /*key*/) const { return absl::OkStatus(); }

  // Only a worker process opens a runner, so the daemon never loads a vendor's library.
  virtual absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& device) const = 0;

  // The variables that a worker needs from its start, such as the paths of a vendor's libraries.
  virtual Environment WorkerEnvironment() const { return {}; }

  virtual DoctorPlan PlanForDoctor() const { return {}; }
};

// The name by which all processes of a machine know a device.
inline const std::string& PhysicalIdOf(const v1::Device& device) {
  return device.has_physical_id() ? device.physical_id() : device.id();
}

// Makes the back ends of a daemon or a worker, in the order in which they offer the default target.
using MakeBackends = std::vector<std::unique_ptr<Backend>> (*)(const BackendOptions&);

}  // namespace tiletune
