#include "kernels/catalog.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "api/field_rules.h"
#include "base/status_macros.h"
#include "ops/operator.h"
#include "ops/problem.h"

namespace tiletune {
namespace {

// The names in a query end up in keys, logs and terminals, so they must be short and printable.
absl::Status RequirePlainName(absl::string_view field, absl::string_view name) {
  constexpr size_t kMaxNameLength = 200;
  if (name.size() <= kMaxNameLength && std::ranges::all_of(name, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(field, " must be at most ", kMaxNameLength,
                                                 " printable ASCII characters, with no spaces"));
}

// Why a back end has no device, if that is due to a failure.
std::optional<std::string> FailureOf(const Backend& backend) {
  if (!backend.Devices().empty()) return std::nullopt;
  for (const v1::Finding& finding : backend.Findings()) {
    if (finding.result() == v1::STEP_RESULT_FAILED) {
      return absl::StrCat(finding.detail(), "; ", finding.advice());
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::string> DefaultTarget(const std::vector<std::unique_ptr<Backend>>& backends) {
  for (const auto& backend : backends) {
    if (const std::optional<std::string> failure = FailureOf(*backend)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "this host's accelerator cannot be used, so a target must be named: ", *failure));
    }
    if (!backend->Devices().empty()) return backend->Devices().front().target();
  }
  return absl::FailedPreconditionError("this host has no device, so a target must be named");
}

}  // namespace

Catalog::Catalog(std::vector<std::unique_ptr<Backend>> backends)
    : backends_(std::move(backends)), default_target_(DefaultTarget(backends_)) {
  for (const auto& backend : backends_) {
    // Python may find an NPU that an earlier back end knows better.
    for (v1::Device& device : backend->Devices()) {
      if (std::ranges::count(devices_, device.id(), &v1::Device::id) == 0)
        devices_.push_back(std::move(device));
    }
  }
}

std::vector<v1::Finding> Catalog::Findings() const {
  std::vector<v1::Finding> findings;
  for (const auto& backend : backends_) {
    for (v1::Finding& finding : backend->Findings()) findings.push_back(std::move(finding));
    for (v1::Finding& finding : backend->KernelFindings()) findings.push_back(std::move(finding));
  }
  return findings;
}

std::vector<std::string> Catalog::RegisteredKernels(absl::string_view target) const {
  const absl::StatusOr<const Backend*> backend = BackendOf(target);
  return backend.ok() ? (*backend)->RegisteredKernels() : std::vector<std::string>();
}

absl::Status Catalog::RequireDevice(absl::string_view target) const {
  for (const v1::Device& device : devices_) {
    if (device.target() == target) return absl::OkStatus();
  }
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOf(target));
  return absl::FailedPreconditionError(absl::StrCat(
      "target ", target,
      " cannot be timed: ", FailureOf(*backend).value_or("this host has no such device")));
}

absl::StatusOr<v1::Query> Catalog::MakeKey(const v1::Query& query) const {
  TT_RETURN_IF_ERROR(RequireKnownFields("query", query));
  TT_RETURN_IF_ERROR(RequireKnownValue("cache_mode", query.cache_mode()));
  TT_RETURN_IF_ERROR(RequirePlainName("target", query.target()));
  TT_RETURN_IF_ERROR(RequirePlainName("kernel", query.kernel()));
  TT_RETURN_IF_ERROR(RequirePlainName("kernel_version", query.kernel_version()));
  v1::Query key = query;
  TT_RETURN_IF_ERROR(CanonicaliseProblem(*key.mutable_problem()));
  const bool warm =
      query.cache_mode() == v1::CACHE_MODE_WARM || !OperatorOf(key.problem()).facts().weights_input;
  key.set_cache_mode(warm ? v1::CACHE_MODE_WARM : v1::CACHE_MODE_COLD);
  const Backend* adopter = AdopterOf(key);
  if (key.target().empty()) {
    TT_ASSIGN_OR_RETURN(*key.mutable_target(), DefaultTargetOf(key, adopter));
  }
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOf(key.target()));
  if (adopter != nullptr) {
    TT_ASSIGN_OR_RETURN(*key.mutable_target(), backend->CanonicalTarget(key.target()));
    backend = adopter;
  }
  TT_RETURN_IF_ERROR(backend->Canonicalise(key));
  return key;
}

const Backend* Catalog::AdopterOf(const v1::Query& query) const {
  for (const auto& backend : backends_) {
    if (backend->Adopts(query)) return backend.get();
  }
  return nullptr;
}

absl::StatusOr<const Backend*> Catalog::BackendOfKey(const v1::Query& key) const {
  const Backend* adopter = AdopterOf(key);
  return adopter != nullptr ? adopter : BackendOf(key.target());
}

absl::StatusOr<std::string> Catalog::DefaultTargetOf(const v1::Query& query,
                                                     const Backend* adopter) const {
  const std::string home = adopter == nullptr ? "" : adopter->HomeDeviceOf(query);
  if (home.empty()) return default_target_;
  for (const v1::Device& device : devices_) {
    if (device.id().starts_with(home)) return device.target();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      query.kernel(), " runs on ", home, ", and its Python finds no such device on this host"));
}

absl::Status Catalog::RequireRunnable(const v1::Query& key) const {
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOfKey(key));
  return backend->RequireRunnable(key);
}

absl::StatusOr<std::string> Catalog::CanonicalTarget(const std::string& target) const {
  TT_RETURN_IF_ERROR(RequirePlainName("target", target));
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOf(target));
  return backend->CanonicalTarget(target);
}

absl::StatusOr<std::unique_ptr<Space>> Catalog::MakeSpace(const v1::Query& key) const {
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOfKey(key));
  return backend->MakeSpace(key);
}

absl::StatusOr<std::unique_ptr<Runner>> Catalog::OpenRunner(const v1::Device& device) const {
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOf(device.target()));
  return backend->OpenRunner(device);
}

Environment Catalog::WorkerEnvironment(const v1::Device& device) const {
  const absl::StatusOr<const Backend*> backend = BackendOf(device.target());
  return backend.ok() ? (*backend)->WorkerEnvironment() : Environment();
}

absl::StatusOr<const Backend*> Catalog::BackendOf(absl::string_view target) const {
  for (const auto& backend : backends_) {
    if (backend->Claims(target)) return backend.get();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("target \"", target,
                   "\" is unknown; `tiletune devices` lists this host's, an NPU's is its SoC, "
                   "such as Ascend910B1, and a GPU's looks like cuda/nvidia-h100-80gb-hbm3"));
}

}  // namespace tiletune
