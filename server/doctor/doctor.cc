#include "server/doctor/doctor.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "api/finding.h"
#include "base/status_macros.h"
#include "server/doctor/anonymous.h"
#include "server/doctor/device_exam.h"
#include "server/jobs/device_lock.h"

namespace tiletune {
namespace {

// Long enough for a search on an NPU to try a few hundred tilings.
constexpr double kSearchSeconds = 20;

absl::Status DiagnoseDevices(const Catalog& catalog, const SchedulerOptions& options,
                             const v1::DiagnoseRequest& request, const std::string& wanted,
                             const DeviceExam::Report& report, const StillWanted& still_wanted) {
  std::set<std::string> examined_in_depth;
  for (const v1::Device& device : options.devices) {
    if (!wanted.empty() && device.target() != wanted) continue;
    const auto lock = DeviceLock(options.lock_dir, PhysicalIdOf(device))
                          .Acquire([] { return true; }, /*is_requested=*/false);
    if (!lock.ok()) {
      TT_RETURN_IF_ERROR(report(MakeFinding(device.id(),
                                            absl::IsCancelled(lock.status())
                                                ? absl::UnavailableError("a job is running on it")
                                                : lock.status(),
                                            "try again when it is free")));
      continue;
    }
    const bool thorough = request.thorough() && examined_in_depth.insert(device.target()).second;
    if (thorough) {
      TT_RETURN_IF_ERROR(report(MakeFinding(
          device.id(),
          absl::StrCat(device.target(), ", ", device.cores(), " cores, ", device.description(),
                       "; kernel version ", device.kernel_version()),
          "")));
    }
    TT_ASSIGN_OR_RETURN(const Backend* backend, catalog.BackendOf(device.target()));
    DeviceExam exam(catalog, *backend, options, device, report, still_wanted);
    TT_RETURN_IF_ERROR(exam.RunProbes(thorough));
    if (thorough)
      TT_RETURN_IF_ERROR(exam.RunSearches(request.has_budget_seconds() ? request.budget_seconds()
                                                                       : kSearchSeconds));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Diagnose(const Catalog& catalog, const SchedulerOptions& options,
                      const v1::DiagnoseRequest& request, const DeviceExam::Report& send,
                      const StillWanted& still_wanted) {
  // A thorough diagnosis is made to be shared.
  const PrivateNames names = PrivateNames::OfThisProcess();
  const DeviceExam::Report report = [&](v1::Finding finding) {
    if (request.thorough()) finding.set_detail(names.Hide(finding.detail()));
    return send(finding);
  };
  std::string wanted;
  if (!request.target().empty()) {
    TT_ASSIGN_OR_RETURN(wanted, catalog.CanonicalTarget(request.target()));
  }
  for (const v1::Finding& finding : catalog.Findings()) TT_RETURN_IF_ERROR(report(finding));
  if (const absl::Status present =
          wanted.empty() ? absl::OkStatus() : catalog.RequireDevice(wanted);
      !present.ok()) {
    return report(MakeFinding("target", present, "run this on a host that has such a device"));
  }
  return DiagnoseDevices(catalog, options, request, wanted, report, still_wanted);
}

}  // namespace tiletune
