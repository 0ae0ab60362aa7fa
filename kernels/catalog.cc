#include "kernels/catalog.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/field_rules.h"
#include "kernels/problem.h"

namespace tiletune {
namespace {

// Names end up in keys, logs and terminals.
absl::Status RequirePlainName(absl::string_view field, absl::string_view name) {
  constexpr size_t kMaxNameLength = 200;
  if (name.size() <= kMaxNameLength && std::ranges::all_of(name, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(field, " must be at most ", kMaxNameLength,
                                                 " printable ASCII characters, with no spaces"));
}

}  // namespace

Catalog::Catalog(std::vector<std::unique_ptr<Backend>> backends) : backends_(std::move(backends)) {
  for (const auto& backend : backends_) {
    for (v1::Device& device : backend->Devices()) devices_.push_back(std::move(device));
  }
}

absl::StatusOr<v1::Query> Catalog::MakeKey(const v1::Query& query) const {
  TT_RETURN_IF_ERROR(RequireKnownFields("query", query));
  TT_RETURN_IF_ERROR(RequireKnownValue("cache_mode", query.cache_mode()));
  TT_RETURN_IF_ERROR(RequirePlainName("target", query.target()));
  TT_RETURN_IF_ERROR(RequirePlainName("kernel", query.kernel()));
  TT_RETURN_IF_ERROR(RequirePlainName("kernel_version", query.kernel_version()));
  v1::Query key = query;
  TT_ASSIGN_OR_RETURN(*key.mutable_problem(), CanonicalProblem(query.problem()));
  const bool warm = query.cache_mode() == v1::CACHE_MODE_WARM || query.problem().has_softmax();
  key.set_cache_mode(warm ? v1::CACHE_MODE_WARM : v1::CACHE_MODE_COLD);
  if (key.target().empty() && !devices_.empty()) key.set_target(devices_.front().target());
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOf(key.target()));
  TT_RETURN_IF_ERROR(backend->Canonicalise(key));
  return key;
}

absl::StatusOr<std::string> Catalog::CanonicalTarget(const std::string& target) const {
  TT_RETURN_IF_ERROR(RequirePlainName("target", target));
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOf(target));
  return backend->CanonicalTarget(target);
}

absl::StatusOr<std::unique_ptr<Space>> Catalog::MakeSpace(const v1::Query& key) const {
  TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOf(key.target()));
  return backend->MakeSpace(key);
}

absl::StatusOr<std::unique_ptr<Runner>> Catalog::OpenRunner(absl::string_view device_id) const {
  for (const v1::Device& device : devices_) {
    if (device.id() != device_id) continue;
    TT_ASSIGN_OR_RETURN(const Backend* backend, BackendOf(device.target()));
    return backend->OpenRunner(device);
  }
  return absl::FailedPreconditionError(absl::StrCat("this host has no device \"", device_id, "\""));
}

absl::StatusOr<const Backend*> Catalog::BackendOf(absl::string_view target) const {
  for (const auto& backend : backends_) {
    if (backend->Claims(target)) return backend.get();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "target \"", target, "\" is unknown; `tiletune devices` lists this host's targets"));
}

}  // namespace tiletune
