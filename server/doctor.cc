#include "server/doctor.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "api/finding.h"
#include "base/status_macros.h"
#include "kernels/stock_operator.h"
#include "server/jobs/device_lock.h"
#include "server/tuning/restart_driver.h"
#include "server/worker/worker_device.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune {
namespace {

using Report = std::function<absl::Status(const v1::Finding&)>;

// A probe takes milliseconds, so a step that lasts this long has hung.
constexpr double kStepSeconds = 60;

// Runs a back end's probes on one device.
class DeviceExam {
 public:
  DeviceExam(const Catalog& catalog, const Backend& backend, const SchedulerOptions& options,
             const v1::Device& device, const Report& report, const StillWanted& still_wanted)
      : catalog_(catalog),
        backend_(backend),
        description_(device),
        report_(report),
        device_(options.worker_program, device, options.backends,
                [&still_wanted] { return !still_wanted().ok(); }) {}

  absl::Status Run() {
    for (v1::Query& probe : backend_.Probes()) {
      if (faulty_) break;
      probe.set_target(description_.target());
      const absl::StatusOr<v1::Query> key = catalog_.MakeKey(probe);
      if (!key.ok() && IsStock(probe)) continue;  // This target has no bank for the operator.
      TT_RETURN_IF_ERROR(key.status());
      TT_RETURN_IF_ERROR(IsStock(*key) ? RunStockOperator(*key) : RunFamilies(*key));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status RunStockOperator(const v1::Query& key) {
    const absl::StatusOr<std::string> result = TryEntry(key);
    v1::Finding finding =
        MakeFinding(absl::StrCat(description_.id(), ": ", key.kernel(), " bank"), result,
                    absl::StrCat("only tuning with --kernel ", key.kernel(),
                                 " needs this; if the toolkit's set_env.sh is sourced, report this "
                                 "message with the toolkit's version"));
    if (absl::IsNotFound(result.status())) {
      finding.set_result(v1::STEP_RESULT_ABSENT);
      finding.clear_advice();
    }
    return report_(finding);
  }

  // Times a stock operator with no entry, with the controls, and with the default as its entry.
  absl::StatusOr<std::string> TryEntry(const v1::Query& key) {
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
    JobSettings settings = {.key = key, .budget_seconds = 5 * kStepSeconds};
    TT_ASSIGN_OR_RETURN(settings.given, space->Default());
    Pace pace = StockJob::PaceFor(settings);
    // A diagnosis needs no gain, so it holds no playoff.
    pace.fewest_playoff_rounds = pace.most_playoff_rounds = 0;
    StockJob job(settings, *space, pace);
    while (job.PlanVisit()) TT_RETURN_IF_ERROR(StockJob::VisitAll(std::array{&job}, device_));
    TT_RETURN_IF_ERROR(job.Finish().answer.status());
    return "the operator reads our entry, and matches the reference";
  }

  absl::Status Note(const std::string& step, const absl::StatusOr<std::string>& result,
                    const std::string& advice) {
    faulty_ = IsDeviceFault(result.status());
    return report_(MakeFinding(absl::StrCat(description_.id(), ": ", step), result, advice));
  }

  absl::Status RunFamilies(const v1::Query& key) {
    // A registered kernel that does not declare this problem has no candidates for it.
    const auto space = catalog_.MakeSpace(key);
    const auto candidates = space.ok() ? (*space)->Candidates() : space.status();
    if (!candidates.ok()) return absl::OkStatus();

    absl::Status ready = device_.Build(key, **space);
    if (ready.ok()) ready = device_.Prepare(key, 1, device_.Now() + kStepSeconds);
    TT_RETURN_IF_ERROR(
        Note("load " + key.kernel(),
             ready.ok() ? absl::StatusOr<std::string>(Describe(key.problem())) : ready,
             backend_.AdviceFor(ready)));
    std::set<std::string> seen;
    for (const v1::Tiling& tiling : *candidates) {
      if (!ready.ok() || faulty_ || !seen.insert(backend_.FamilyOf(tiling)).second) continue;
      const absl::StatusOr<std::string> result = Launch(**space, tiling);
      TT_RETURN_IF_ERROR(Note(backend_.FamilyOf(tiling), result,
                              IsDeviceFault(result.status())
                                  ? backend_.AdviceFor(result.status())
                                  : "tuning records such a failure and goes on with the other "
                                    "families; report this message"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Launch(const Space& space, const v1::Tiling& tiling) {
    TT_ASSIGN_OR_RETURN(const LaunchResult result,
                        device_.Launch({.tiling = tiling,
                                        .variant = space.VariantOf(tiling),
                                        .check = true,
                                        .watchdog_seconds = kStepSeconds,
                                        .deadline = device_.Now() + 2 * kStepSeconds}));
    if (result.outcome == v1::OUTCOME_OK) return "matches the reference";
    return absl::AbortedError(
        absl::StrCat(Word(result.outcome), ": ", result.detail, "; with ", Describe(tiling)));
  }

  const Catalog& catalog_;
  const Backend& backend_;
  const v1::Device& description_;
  const Report& report_;
  WorkerDevice device_;
  bool faulty_ = false;
};

}  // namespace

absl::Status Diagnose(const Catalog& catalog, const SchedulerOptions& options,
                      const std::string& target, const Report& report,
                      const StillWanted& still_wanted) {
  std::string wanted;
  if (!target.empty()) {
    TT_ASSIGN_OR_RETURN(wanted, catalog.CanonicalTarget(target));
  }
  for (const v1::Finding& finding : catalog.Findings()) TT_RETURN_IF_ERROR(report(finding));
  if (const absl::Status present =
          wanted.empty() ? absl::OkStatus() : catalog.RequireDevice(wanted);
      !present.ok()) {
    return report(MakeFinding("target", present, "run this on a host that has such a device"));
  }
  for (const v1::Device& device : options.devices) {
    if (!wanted.empty() && device.target() != wanted) continue;
    const auto lock = DeviceLock(options.lock_dir, device.id())
                          .Acquire([] { return true; }, /*is_requested=*/false);
    if (lock.ok()) {
      TT_ASSIGN_OR_RETURN(const Backend* backend, catalog.BackendOf(device.target()));
      TT_RETURN_IF_ERROR(
          DeviceExam(catalog, *backend, options, device, report, still_wanted).Run());
    } else {
      TT_RETURN_IF_ERROR(report(MakeFinding(device.id(),
                                            absl::IsCancelled(lock.status())
                                                ? absl::UnavailableError("a job is running on it")
                                                : lock.status(),
                                            "try again when it is free")));
    }
  }
  return absl::OkStatus();
}

}  // namespace tiletune
