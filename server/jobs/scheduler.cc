#include "server/jobs/scheduler.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "kernels/job_kind.h"
#include "ops/operator.h"
#include "ops/problem.h"
#include "server/jobs/job_runner.h"
#include "server/monitor/log.h"
#include "tiletune/describe.h"

namespace tiletune {
namespace {

// A faulty device gets another chance after this long, so that one that was reset returns by
// itself.
constexpr double kSetAsideSeconds = 300;

}  // namespace

Scheduler::Scheduler(const Catalog& catalog, Records& records, Metrics& metrics,
                     SchedulerOptions options)
    : catalog_(catalog),
      records_(records),
      metrics_(metrics),
      options_(std::move(options)),
      queue_(options_.max_waiting_jobs) {
  for (const v1::Device& device : devices()) {
    threads_.emplace_back([this, &device] { Serve(device); });
  }
}

Scheduler::~Scheduler() { queue_.Close(); }

absl::Status Scheduler::ValidateBudget(std::optional<double> seconds) const {
  if (!seconds || (*seconds > 0 && *seconds <= options_.max_budget_seconds))
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "budget_seconds must be above 0 and at most %g, not %g (tiletuned --max-budget)",
      options_.max_budget_seconds, *seconds));
}

absl::Status Scheduler::RequireRunnable(const JobSpec& spec) const {
  TT_RETURN_IF_ERROR(records_.store().RequireWritable());
  TT_RETURN_IF_ERROR(ValidateBudget(spec.budget_seconds));
  TT_RETURN_IF_ERROR(JobKindOf(spec.key)->RequireTunable(spec.key.problem()));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(spec.key));
  if (MeasuresOneTiling(spec)) TT_RETURN_IF_ERROR(space->RequireLegal(spec.tiling));
  TT_RETURN_IF_ERROR(RequireMemory(spec, *space));
  return RequireDevice(spec.key);
}

absl::StatusOr<std::shared_ptr<Job>> Scheduler::Submit(JobSpec spec) {
  TT_RETURN_IF_ERROR(RequireRunnable(spec));
  const std::string target = spec.key.target();
  TT_ASSIGN_OR_RETURN(std::shared_ptr<Job> job, queue_.Submit(std::move(spec)));
  // The devices' health is checked after the job is queued. Checked before, the last device could
  // be set aside in between, and the job would wait for it.
  if (const absl::Status healthy = RequireHealthyDevice(target); !healthy.ok()) {
    queue_.FailWaiting(target, healthy);
  }
  return job;
}

absl::Status Scheduler::RequireDevice(const v1::Query& key) const {
  TT_RETURN_IF_ERROR(catalog_.RequireRunnable(key));
  TT_RETURN_IF_ERROR(catalog_.RequireDevice(key.target()));
  if (std::ranges::count(devices(), key.target(), &v1::Device::target) == 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        "every ", key.target(), " is reserved for other work (tiletuned --tune-devices)"));
  }
  TT_RETURN_IF_ERROR(JobKindOf(key)->RequireAbleDevice(devices(), key.target()));
  v1::Query unversioned = key;
  unversioned.clear_kernel_version();
  TT_ASSIGN_OR_RETURN(const v1::Query current, catalog_.MakeKey(unversioned));
  // A recorded kernel has no version of its own. Its calls have theirs.
  if (current.kernel_version().empty() || current.kernel_version() == key.kernel_version())
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("kernel_version ", key.kernel_version(),
                                                    " cannot be run: this daemon has ",
                                                    current.kernel_version()));
}

absl::Status Scheduler::RequireHealthyDevice(const std::string& target) const {
  std::string faults;
  for (const v1::Device& device : devices()) {
    if (device.target() != target) continue;
    const std::optional<std::string> fault = health_.FaultOf(device.id());
    if (!fault) return absl::OkStatus();
    absl::StrAppend(&faults, "; ", device.id(), " for a ", *fault);
  }
  return absl::UnavailableError(absl::StrCat("every ", target, " is set aside", faults));
}

// A faulty device's own thread waits in here, so the device takes no job meanwhile.
void Scheduler::SetAside(const v1::Device& device, const absl::Status& fault) {
  LogWarning(absl::StrCat(device.id(), " is set aside for a ", fault.message()),
             {{"device", device.id()}});
  if (const absl::Status healthy = RequireHealthyDevice(device.target()); !healthy.ok()) {
    queue_.FailWaiting(device.target(), healthy);
  }
  queue_.Pause(kSetAsideSeconds);
  health_.Restore(device.id());
}

absl::Status Scheduler::RequireMemory(const JobSpec& spec, const Space& space) const {
  TT_ASSIGN_OR_RETURN(const v1::Tiling default_tiling, space.Default());
  int64_t workspace = space.WorkspaceBytes(default_tiling);
  if (MeasuresOneTiling(spec)) workspace = std::max(workspace, space.WorkspaceBytes(spec.tiling));
  const int64_t bytes = OperandBytes(spec.key.problem()) + workspace;
  if (bytes <= options_.max_trial_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(OperatorOf(spec.key.problem()).facts().size_fields, ": a trial needs ",
                   DescribeBytes(static_cast<double>(bytes)), " of memory, above the cap of ",
                   DescribeBytes(static_cast<double>(options_.max_trial_bytes)),
                   " (tiletuned --max-trial-memory)"));
}

void Scheduler::Serve(const v1::Device& description) {
  JobRunner runner(catalog_, records_, metrics_, queue_, options_, description);
  while (const std::shared_ptr<Job> job = queue_.Take(description.target())) {
    const absl::Status fault = runner.Run(job);
    if (fault.ok()) continue;
    health_.SetAside(description.id(), std::string(fault.message()));
    for (const std::shared_ptr<Job>& unfinished : runner.TakeUnfinished())
      queue_.Requeue(unfinished);
    SetAside(description, fault);
  }
}

}  // namespace tiletune
