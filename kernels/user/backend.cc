#include "kernels/user/backend.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "api/finding.h"
#include "kernels/user/space.h"

namespace tiletune::user {
namespace {

// Every Python kernel's version starts so, which is how a daemon without its code knows one.
constexpr const char* kVersionPrefix = "py-";
constexpr const char* kInterpreter = "triton-interpreter";

class UserBackend final : public Backend {
 public:
  explicit UserBackend(std::shared_ptr<const Library> library) : library_(std::move(library)) {}

  std::vector<v1::Device> Devices() const override {
    return {inventory().devices().begin(), inventory().devices().end()};
  }

  std::vector<v1::Finding> KernelFindings() const override {
    std::vector<v1::Finding> findings;
    for (const Kernel& kernel : inventory().kernels()) {
      findings.push_back(MakeFinding(
          "kernel " + kernel.name(),
          absl::StrCat("version ", kernel.version(), ", loaded for ", kernel.device()), ""));
    }
    return findings;
  }

  // This back end comes last, so it gets every KIND/MODEL that no other claims.
  bool Claims(absl::string_view target) const override { return CanonicalTarget(target).ok(); }

  absl::StatusOr<std::string> CanonicalTarget(absl::string_view name) const override {
    std::string lower = absl::AsciiStrToLower(name);
    if (lower == kInterpreter || absl::StrContains(lower, '/')) return lower;
    for (const v1::Device& device : inventory().devices()) {
      if (device.target().starts_with(lower + "/")) return device.target();
    }
    return absl::InvalidArgumentError(absl::StrCat("target \"", name, "\" is unknown"));
  }

  bool Adopts(const v1::Query& query) const override {
    return query.problem().has_custom() || query.kernel_version().starts_with(kVersionPrefix) ||
           Find(query) != nullptr;
  }

  std::string HomeDeviceOf(const v1::Query& query) const override {
    const Kernel* kernel = Find(query);
    return kernel == nullptr ? "" : kernel->device();
  }

  absl::Status Canonicalise(v1::Query& query) const override {
    query.set_target(CanonicalTarget(query.target()).value_or(query.target()));
    if (query.kernel().empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("kernel is missing: only a kernel of your own runs ",
                       query.problem().has_custom() ? "a custom problem" : "on this target"));
    }
    if (query.mutable_constraints()->ByteSizeLong() > 0) {
      return absl::InvalidArgumentError(
          "a Python kernel takes no constraints; its `valid` says which knobs are allowed");
    }
    const Kernel* kernel = Find(query);
    if (kernel != nullptr && query.kernel_version().empty())
      query.set_kernel_version(kernel->version());
    return absl::OkStatus();
  }

  absl::Status RequireRunnable(const v1::Query& key) const override {
    const Kernel* kernel = Find(key);
    if (kernel == nullptr) return absl::FailedPreconditionError(NotLoaded(key));
    if (key.target().starts_with(kernel->target_prefix())) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat(key.kernel(), " runs on ", kernel->device(), ", and not on ", key.target()));
  }

  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const override {
    const Kernel* kernel = Find(key);
    if (kernel == &inventory().recorded() ||
        (kernel != nullptr && kernel->version() == key.kernel_version()))
      return MakeKnobSpace(*library_, *kernel, key);
    if (key.kernel_version().starts_with(kVersionPrefix)) return MakeUnloadedSpace(key);
    return absl::InvalidArgumentError(
        kernel == nullptr
            ? NotLoaded(key)
            : absl::StrCat("kernel_version ", key.kernel_version(), " is not a Python kernel's"));
  }

  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& device) const override {
    return absl::UnimplementedError("only Python workers run on " + device.id());
  }

 private:
  const Inventory& inventory() const {
    return library_ ? library_->inventory() : Inventory::default_instance();
  }

  const Kernel* Find(const v1::Query& query) const {
    return library_ ? library_->Find(query) : nullptr;
  }

  static std::string NotLoaded(const v1::Query& key) {
    return absl::StrCat("kernel \"", key.kernel(), "\" is not loaded (--load)");
  }

  std::shared_ptr<const Library> library_;  // Null if no kernels were loaded.
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(const BackendOptions& options) {
  return std::make_unique<UserBackend>(options.python_kernels);
}

}  // namespace tiletune::user
