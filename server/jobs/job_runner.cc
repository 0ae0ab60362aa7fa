#include "server/jobs/job_runner.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "answers/borrowing.h"
#include "api/timestamp.h"
#include "base/fingerprint.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "server/monitor/log.h"
#include "server/tuning/resident_driver.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune {
namespace {

// A job with contenders adds this many candidates, to see whether none of the contenders is good.
constexpr int kOwnContenders = 10;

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

JobRunner::JobRunner(const Catalog& catalog, Records& records, Metrics& metrics, JobQueue& queue,
                     const SchedulerOptions& options, const v1::Device& description)
    : catalog_(catalog),
      records_(records),
      metrics_(metrics),
      queue_(queue),
      options_(options),
      description_(description),
      past_trials_(catalog, records.store()),
      lock_(options.lock_dir, PhysicalIdOf(description)),
      device_(
          options.worker_program, description, options.backends, [this] { return ShouldStop(); },
          catalog.WorkerEnvironment(description)) {
  if (const auto& library = options.backends.python_kernels) {
    python_device_ = std::make_unique<PythonDevice>(*library, description, options.python,
                                                    [this] { return ShouldStop(); });
  }
}

absl::Status JobRunner::Run(const std::shared_ptr<Job>& job) {
  Admit(job);
  if (active_.empty()) return absl::OkStatus();
  const std::unique_ptr<const JobKind> kind = JobKindOf(job->spec().key);
  const auto& library = options_.backends.python_kernels;
  const bool is_python = library && library->Find(job->spec().key) != nullptr;
  absl::Status status = kind->reads_tilings_at_start() ? RunGroup(*kind)
                        : is_python                    ? RunAlone(*python_device_)
                                                       : RunAlone(device_);
  metrics_.CountWorkerRestarts(device_.TakeRestarts());
  if (IsDeviceFault(status)) return status;
  while (!active_.empty()) End(active_.front(), status);
  return absl::OkStatus();
}

std::vector<std::shared_ptr<Job>> JobRunner::TakeUnfinished() {
  std::vector<std::shared_ptr<Job>> jobs;
  for (const ActiveJob& active : active_) jobs.push_back(active.job);
  active_.clear();
  return jobs;
}

void JobRunner::Admit(const std::shared_ptr<Job>& job) {
  ActiveJob& active = active_.emplace_back();
  active.job = job;
  const auto set_up = [&] {
    TT_ASSIGN_OR_RETURN(active.space, catalog_.MakeSpace(job->spec().key));
    TT_ASSIGN_OR_RETURN(active.settings, SettingsFor(*job, *active.space));
    return absl::OkStatus();
  };
  if (const absl::Status status = set_up(); !status.ok()) return End(active, status);
  // Another job may have stored the key while this job waited in the queue.
  const std::optional<v1::Answer>& stored = active.settings.stored;
  if (stored && Satisfies(*stored, job->spec())) End(active, *stored);
}

absl::StatusOr<JobSettings> JobRunner::SettingsFor(Job& job, const Space& space) {
  const JobSpec& spec = job.spec();
  const std::optional<v1::Answer> stored =
      spec.contenders.empty() ? records_.index().Find(spec.key) : std::nullopt;
  JobSettings settings = {
      .key = spec.key,
      .budget_seconds = spec.exhaustive ? spec.budget_seconds.value_or(options_.max_budget_seconds)
                                        : spec.budget_seconds,
      .longest_open_budget_seconds =
          std::min(kLongestOpenBudgetSeconds, options_.max_budget_seconds),
      // A retune gets a new seed, so that it does not try the same candidates again.
      .seed = spec.seed.value_or(stored ? stored->provenance().seed() + 1
                                        : Fingerprint(IdentityOf(spec.key))),
      .on_progress = [&job](const v1::Progress& progress) { job.SetProgress(progress); },
      .given = MeasuresOneTiling(spec) ? std::optional(spec.tiling) : std::nullopt,
      .stored = stored,
      .assume_quiet = options_.assume_quiet,
      .seeds = options_.seed_banks.SeedsFor(spec.key, space),
      .may_settle = !spec.refine && !spec.force && !spec.exhaustive,
      .exhaustive = spec.exhaustive,
      .max_workspace_bytes = options_.max_trial_bytes - OperandBytes(spec.key.problem())};
  if (!settings.given) {
    TT_ASSIGN_OR_RETURN(settings.experience, past_trials_.For(spec.key));
  }
  if (!spec.contenders.empty()) {
    settings.seeds = spec.contenders;
    settings.most_candidates = static_cast<int>(spec.contenders.size()) + kOwnContenders;
    return settings;
  }
  for (v1::Tiling& seed : SeedsFor(records_.index(), spec.key, space))
    settings.seeds.push_back(std::move(seed));
  if (!stored && !JobKindOf(spec.key)->reads_tilings_at_start()) {
    TT_ASSIGN_OR_RETURN(const v1::Answer served, records_.answers().Lookup(spec.key));
    if (served.source() != v1::SOURCE_DEFAULT) settings.borrowed = served.tiling();
  }
  // The trials behind a provisional record may have been disturbed without a sign.
  if (!spec.refine || spec.force || (stored && IsProvisional(*stored))) return settings;
  const auto recall = [&](const v1::Provenance& /*origin*/, const std::vector<v1::Trial>& trials) {
    settings.history.insert(settings.history.end(), trials.begin(), trials.end());
    return absl::OkStatus();
  };
  TT_RETURN_IF_ERROR(records_.store().ForEachRun(spec.key, recall));
  return settings;
}

// A job that tunes a miss gives way as soon as another daemon wants the device for a requested job.
// Any caller can cause misses, even without the daemon's token, and must not hold a device that
// way.
bool JobRunner::ShouldStop() const {
  return std::ranges::all_of(active_, [&](const ActiveJob& active) {
    if (active.job->background() && lock_.IsWanted()) active.job->RequestStop(JobQueue::GaveWay());
    return active.job->stop_requested();
  });
}

absl::StatusOr<UniqueFd> JobRunner::Lock() const {
  const bool is_requested = std::ranges::any_of(
      active_, [](const ActiveJob& active) { return !active.job->background(); });
  return lock_.Acquire([&] { return ShouldStop(); }, is_requested);
}

template <typename Worker>
absl::Status JobRunner::Build(Worker& device) {
  Job& job = *active_.front().job;
  job.Start(description_.id());
  v1::Progress building;
  building.set_stage(v1::STAGE_COMPILE);
  job.SetProgress(building);
  TT_RETURN_IF_ERROR(device.Build(job.spec().key, *active_.front().space));
  // Start restarts the job's clock, since compiling is not part of the budget.
  job.Start(description_.id());
  return absl::OkStatus();
}

template <typename Worker>
absl::Status JobRunner::RunAlone(Worker& device) {
  const ActiveJob& active = active_.front();
  TT_ASSIGN_OR_RETURN(UniqueFd lock, Lock());
  TT_RETURN_IF_ERROR(Build(device));
  JobResult result = RunResident(active.settings, *active.space, device, device.JobPace());
  absl::StatusOr<v1::Answer> answer = Store(active, std::move(result));
  if (IsDeviceFault(answer.status())) return answer.status();
  lock = UniqueFd();
  device.Release();
  metrics_.CountWorkerRestarts(device.TakeRestarts());
  End(active, std::move(answer));
  return absl::OkStatus();
}

absl::Status JobRunner::RunGroup(const JobKind& kind) {
  {
    TT_ASSIGN_OR_RETURN(const UniqueFd lock, Lock());
    TT_RETURN_IF_ERROR(Build(device_));
  }
  while (!active_.empty()) {
    GrowGroup(kind);
    const absl::Status status = VisitGroup();
    device_.Stop();
    TT_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

// A group takes no job from behind another kernel's job in the queue, which would otherwise wait
// for a whole sweep.
void JobRunner::GrowGroup(const JobKind& kind) {
  const std::string kernel = active_.front().settings.key.kernel();
  const auto same_operator = [&](const JobSpec& spec) { return spec.key.kernel() == kernel; };
  const auto has_own_entry = [&](const JobSpec& spec) {
    return std::ranges::none_of(active_, [&](const ActiveJob& active) {
      return kind.ShareTiling(active.settings.key.problem(), spec.key.problem());
    });
  };
  while (active_.size() < kind.group_size()) {
    const std::shared_ptr<Job> job =
        queue_.TakeAmong(description_.target(), same_operator, has_own_entry);
    if (job == nullptr) return;
    job->Start(description_.id());
    Admit(job);
  }
}

absl::Status JobRunner::VisitGroup() {
  const auto sharers = static_cast<double>(active_.size());
  std::vector<StockJob*> visiting;
  for (auto next = active_.begin(); next != active_.end();) {
    ActiveJob& active = *next++;
    if (active.stock == nullptr)
      active.stock = std::make_unique<StockJob>(active.settings, *active.space);
    StockJob& stock = *active.stock;
    if (active.job->stop_requested()) stock.Stop(absl::CancelledError("the job was cancelled"));
    if (const std::optional<double> deadline = active.job->spec().deadline)
      stock.Limit((*deadline - device_.Now()) / sharers);
    if (stock.PlanVisit()) {
      visiting.push_back(&stock);
    } else {
      End(active, Store(active, stock.Finish()));
    }
  }
  if (visiting.empty()) return absl::OkStatus();
  TT_ASSIGN_OR_RETURN(const UniqueFd lock, Lock());
  return StockJob::VisitAll(visiting, device_);
}

absl::StatusOr<v1::Answer> JobRunner::Store(const ActiveJob& active, JobResult result) {
  for (const v1::Trial& trial : result.trials) metrics_.CountTrial(trial.outcome());
  // Trials on a faulty device are not stored, since their failures say nothing about the tilings.
  if (result.trials.empty() || IsDeviceFault(result.answer.status())) return result.answer;

  const bool has_contenders = !active.job->spec().contenders.empty();
  if (has_contenders) active.job->SetTrials(result.trials);
  db::Run run = {.key = active.settings.key,
                 .kind = active.job->spec().kind,
                 .provenance = MakeProvenance(description_.id(), active.settings.seed),
                 .error = std::string(result.answer.status().message()),
                 .trials = std::move(result.trials)};
  if (result.answer.ok() && !result.answer->has_provenance())
    *result.answer->mutable_provenance() = run.provenance;
  if (result.is_new_winner && !has_contenders) run.winner = *result.answer;
  TT_RETURN_IF_ERROR(records_.Commit(std::move(run)));
  return result.answer;
}

void JobRunner::End(const ActiveJob& active, absl::StatusOr<v1::Answer> answer) {
  LogResult(*active.job, description_, answer);
  metrics_.CountJob(answer.ok());
  queue_.Finish(active.job, std::move(answer));
  active_.erase(std::ranges::find(active_, active.job, &ActiveJob::job));
}

}  // namespace tiletune
