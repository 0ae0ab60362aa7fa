#include "server/jobs/scheduler.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/fingerprint.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "proto/describe.h"
#include "proto/problem.h"
#include "proto/query.h"
#include "proto/timestamp.h"
#include "proto/words.h"
#include "server/jobs/device_lock.h"
#include "server/log.h"
#include "server/lookup/lookup.h"

namespace tiletune {
namespace {

constexpr double kSetAsideSeconds = 300;

v1::Provenance MakeProvenance(const std::string& device_id, uint32_t seed) {
  v1::Provenance provenance;
  *provenance.mutable_time() = CurrentTimestamp();
  provenance.set_host(HostName());
  provenance.set_device(device_id);
  provenance.set_tuner_version(std::string(TunerVersion()));
  provenance.set_seed(seed);
  return provenance;
}

void LogResult(const Job& job, const v1::Device& device, const absl::StatusOr<v1::Answer>& answer) {
  const std::string subject =
      absl::StrFormat("job %d: %s %s: ", job.id(), Word(job.spec().kind), Describe(job.spec().key));
  LogFields fields = {{"job", static_cast<double>(job.id())},
                      {"kind", Word(job.spec().kind)},
                      {"problem", Describe(job.spec().key)},
                      {"device", device.id()},
                      {"status", absl::StatusCodeToString(answer.status().code())}};
  if (answer.ok()) {
    fields.emplace_back("time_us", answer->time_us());
    LogInfo(absl::StrCat(subject, DescribeMicroseconds(answer->time_us()), " with ",
                         Describe(answer->tiling())),
            fields);
  } else {
    LogWarning(absl::StrCat(subject, answer.status().message()), fields);
  }
}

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

absl::StatusOr<std::shared_ptr<Job>> Scheduler::Submit(JobSpec spec) {
  TT_RETURN_IF_ERROR(records_.store().RequireWritable());
  TT_RETURN_IF_ERROR(ValidateBudget(spec.budget_seconds));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(spec.key));
  if (spec.kind == v1::JOB_KIND_MEASURE) TT_RETURN_IF_ERROR(space->RequireLegal(spec.tiling));
  TT_RETURN_IF_ERROR(RequireMemory(spec, *space));
  TT_RETURN_IF_ERROR(RequireDevice(spec.key));
  const std::string target = spec.key.target();
  TT_ASSIGN_OR_RETURN(std::shared_ptr<Job> job, queue_.Submit(std::move(spec)));
  // Only now, so that the last device cannot be set aside between the look and the admission.
  if (const absl::Status healthy = RequireHealthyDevice(target); !healthy.ok()) {
    queue_.FailWaiting(target, healthy);
  }
  return job;
}

absl::Status Scheduler::RequireDevice(const v1::Query& key) const {
  TT_RETURN_IF_ERROR(catalog_.RequireDevice(key.target()));
  if (std::ranges::count(devices(), key.target(), &v1::Device::target) == 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        "every ", key.target(), " is reserved for other work (tiletuned --tune-devices)"));
  }
  v1::Query unversioned = key;
  unversioned.clear_kernel_version();
  TT_ASSIGN_OR_RETURN(const v1::Query current, catalog_.MakeKey(unversioned));
  if (current.kernel_version() == key.kernel_version()) return absl::OkStatus();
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

// Its own thread waits here, so that the device takes no job.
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
  TT_ASSIGN_OR_RETURN(const v1::Tiling heuristic, space.Default());
  int64_t workspace = space.WorkspaceBytes(heuristic);
  if (spec.kind == v1::JOB_KIND_MEASURE)
    workspace = std::max(workspace, space.WorkspaceBytes(spec.tiling));
  const int64_t bytes = OperandBytes(spec.key.problem()) + workspace;
  if (bytes <= options_.max_trial_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      spec.key.problem().has_matmul() ? "matmul.m, n, k and batch" : "softmax.shape",
      ": a trial needs ", DescribeBytes(static_cast<double>(bytes)),
      " of memory, above the cap of ", DescribeBytes(static_cast<double>(options_.max_trial_bytes)),
      " (tiletuned --max-trial-memory)"));
}

absl::StatusOr<TuneOptions> Scheduler::OptionsFor(const JobSpec& spec, const Space& space) const {
  TuneOptions options = {
      .incumbent = records_.index().Find(spec.key),
      .seeds = SeedsFor(records_.index(), spec.key, space),
      .exhaustive = spec.exhaustive,
      .max_workspace_bytes = options_.max_trial_bytes - OperandBytes(spec.key.problem())};
  if (!spec.refine || spec.force) return options;
  const auto recall = [&](const v1::Provenance& /*origin*/, const std::vector<v1::Trial>& trials) {
    options.history.insert(options.history.end(), trials.begin(), trials.end());
    return absl::OkStatus();
  };
  TT_RETURN_IF_ERROR(records_.store().ForEachRun(spec.key, recall));
  return options;
}

void Scheduler::Serve(const v1::Device& description) {
  std::shared_ptr<Job> job;
  WorkerDevice device(options_.worker_program, description, options_.backends,
                      [&] { return job->stop_requested(); });
  while ((job = queue_.Take(description.target())) != nullptr) {
    absl::StatusOr<v1::Answer> answer = Run(*job, description.id(), device);
    metrics_.CountWorkerRestarts(device.TakeRestarts());
    if (IsDeviceFault(answer.status())) {
      health_.SetAside(description.id(), std::string(answer.status().message()));
      queue_.Requeue(job);
      SetAside(description, answer.status());
      continue;
    }
    device.Release();
    LogResult(*job, description, answer);
    metrics_.CountJob(answer.ok());
    queue_.Finish(job, std::move(answer));
  }
}

absl::StatusOr<v1::Answer> Scheduler::Run(Job& job, const std::string& device_id,
                                          WorkerDevice& device) {
  const JobSpec& spec = job.spec();
  const bool tunes = spec.kind == v1::JOB_KIND_TUNE;
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(spec.key));
  TT_ASSIGN_OR_RETURN(const TuneOptions options, OptionsFor(spec, *space));
  // Another job may have stored the key between the caller's look and this job's admission.
  if (options.incumbent && Satisfies(*options.incumbent, spec)) return *options.incumbent;

  TT_ASSIGN_OR_RETURN(const UniqueFd lock, LockDevice(options_.lock_dir, device_id,
                                                      [&] { return job.stop_requested(); }));
  job.Start(device_id);
  v1::Progress building;
  building.set_stage(v1::STAGE_COMPILE);
  job.SetProgress(building);
  TT_RETURN_IF_ERROR(device.Build(spec.key));
  job.Start(device_id);  // The clock starts with the budget.
  const Assignment assignment = {
      .key = spec.key,
      .budget_seconds = spec.exhaustive ? spec.budget_seconds.value_or(options_.max_budget_seconds)
                                        : spec.budget_seconds,
      // A retune must not walk the same path again.
      .seed = spec.seed.value_or(options.incumbent ? options.incumbent->provenance().seed() + 1
                                                   : Fingerprint(IdentityOf(spec.key))),
      .on_progress = [&](const v1::Progress& progress) { job.SetProgress(progress); },
      .longest_open_budget_seconds =
          std::min(kLongestOpenBudgetSeconds, options_.max_budget_seconds)};
  JobResult result = tunes ? Tune(assignment, options, *space, device)
                           : Measure(assignment, spec.tiling, *space, device);
  for (const v1::Trial& trial : result.trials) metrics_.CountTrial(trial.outcome());
  // What failed on a sick device says nothing about the candidates.
  if (result.trials.empty() || IsDeviceFault(result.answer.status())) return result.answer;

  db::Run run = {.key = spec.key,
                 .kind = spec.kind,
                 .provenance = MakeProvenance(device_id, assignment.seed),
                 .error = std::string(result.answer.status().message()),
                 .trials = std::move(result.trials)};
  if (result.answer.ok() && !result.answer->has_provenance())
    *result.answer->mutable_provenance() = run.provenance;
  if (result.is_new_winner) run.winner = *result.answer;
  TT_RETURN_IF_ERROR(records_.Commit(run));
  return result.answer;
}

}  // namespace tiletune
