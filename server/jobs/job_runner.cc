#include "server/jobs/job_runner.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/fingerprint.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "tiletune/describe.h"
#include "ops/problem.h"
#include "ops/key.h"
#include "api/timestamp.h"
#include "tiletune/words.h"
#include "server/jobs/device_lock.h"
#include "server/log.h"
#include "server/lookup/lookup.h"
#include "server/tuning/bank_round.h"

namespace tiletune {
namespace {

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
      device_(options.worker_program, description, options.backends,
              [this] { return AllCancelled(); }) {}

absl::Status JobRunner::Run(const std::shared_ptr<Job>& job) {
  Admit(job);
  if (errands_.empty()) return absl::OkStatus();
  absl::Status status = IsStock(job->spec().key) ? RunCohort() : RunAlone();
  metrics_.CountWorkerRestarts(device_.TakeRestarts());
  if (IsDeviceFault(status)) return status;
  while (!errands_.empty()) End(errands_.front(), status);
  return absl::OkStatus();
}

std::vector<std::shared_ptr<Job>> JobRunner::TakeUnfinished() {
  std::vector<std::shared_ptr<Job>> jobs;
  for (const Errand& errand : errands_) jobs.push_back(errand.job);
  errands_.clear();
  return jobs;
}

void JobRunner::Admit(const std::shared_ptr<Job>& job) {
  Errand& errand = errands_.emplace_back();
  errand.job = job;
  if (const absl::Status briefed = Brief(errand); !briefed.ok()) return End(errand, briefed);
  // Another job may have stored the key between the caller's look and this job's admission.
  const std::optional<v1::Answer>& incumbent = errand.options.incumbent;
  if (incumbent && Satisfies(*incumbent, job->spec())) End(errand, *incumbent);
}

absl::Status JobRunner::Brief(Errand& errand) const {
  Job& job = *errand.job;
  const JobSpec& spec = job.spec();
  TT_ASSIGN_OR_RETURN(errand.space, catalog_.MakeSpace(spec.key));
  TT_ASSIGN_OR_RETURN(errand.options, OptionsFor(spec, *errand.space));
  const std::optional<v1::Answer>& incumbent = errand.options.incumbent;
  errand.assignment = {
      .key = spec.key,
      .budget_seconds = spec.exhaustive ? spec.budget_seconds.value_or(options_.max_budget_seconds)
                                        : spec.budget_seconds,
      // A retune must not walk the same path again.
      .seed = spec.seed.value_or(incumbent ? incumbent->provenance().seed() + 1
                                           : Fingerprint(IdentityOf(spec.key))),
      .on_progress = [&job](const v1::Progress& progress) { job.SetProgress(progress); },
      .longest_open_budget_seconds =
          std::min(kLongestOpenBudgetSeconds, options_.max_budget_seconds)};
  return absl::OkStatus();
}

absl::StatusOr<TuneOptions> JobRunner::OptionsFor(const JobSpec& spec, const Space& space) const {
  TuneOptions options = {
      .incumbent = records_.index().Find(spec.key),
      .seeds = SeedsFor(records_.index(), spec.key, space),
      .exhaustive = spec.exhaustive,
      .max_workspace_bytes = options_.max_trial_bytes - OperandBytes(spec.key.problem())};
  const std::vector<v1::Tiling> known = options_.seed_banks.SeedsFor(spec.key, space);
  options.seeds.insert(options.seeds.begin(), known.begin(), known.end());
  if (!spec.refine || spec.force) return options;
  const auto recall = [&](const v1::Provenance& /*origin*/, const std::vector<v1::Trial>& trials) {
    options.history.insert(options.history.end(), trials.begin(), trials.end());
    return absl::OkStatus();
  };
  TT_RETURN_IF_ERROR(records_.store().ForEachRun(spec.key, recall));
  return options;
}

bool JobRunner::AllCancelled() const {
  return std::ranges::all_of(errands_,
                             [](const Errand& errand) { return errand.job->stop_requested(); });
}

absl::StatusOr<UniqueFd> JobRunner::Lock() const {
  return LockDevice(options_.lock_dir, description_.id(), [&] { return AllCancelled(); });
}

absl::Status JobRunner::Build() {
  Job& job = *errands_.front().job;
  job.Start(description_.id());
  v1::Progress building;
  building.set_stage(v1::STAGE_COMPILE);
  job.SetProgress(building);
  TT_RETURN_IF_ERROR(device_.Build(job.spec().key));
  job.Start(description_.id());  // The clock starts with the budget.
  return absl::OkStatus();
}

absl::Status JobRunner::RunAlone() {
  const Errand& errand = errands_.front();
  const JobSpec& spec = errand.job->spec();
  TT_ASSIGN_OR_RETURN(UniqueFd lock, Lock());
  TT_RETURN_IF_ERROR(Build());
  JobResult result = spec.kind == v1::JOB_KIND_TUNE
                         ? Tune(errand.assignment, errand.options, *errand.space, device_)
                         : Measure(errand.assignment, spec.tiling, *errand.space, device_);
  absl::StatusOr<v1::Answer> answer = Store(errand, std::move(result));
  if (IsDeviceFault(answer.status())) return answer.status();
  lock = UniqueFd();
  device_.Release();
  metrics_.CountWorkerRestarts(device_.TakeRestarts());
  End(errand, std::move(answer));
  return absl::OkStatus();
}

absl::Status JobRunner::RunCohort() {
  {
    TT_ASSIGN_OR_RETURN(const UniqueFd lock, Lock());
    TT_RETURN_IF_ERROR(Build());
  }
  while (!errands_.empty()) {
    GrowCohort();
    const absl::Status status = PlayRound();
    device_.Stop();
    TT_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

// It never passes a job of another kernel, which would otherwise wait for a whole sweep.
void JobRunner::GrowCohort() {
  const auto is_stock = [](const JobSpec& spec) { return IsStock(spec.key); };
  const auto has_own_key = [&](const JobSpec& spec) {
    return std::ranges::none_of(errands_, [&](const Errand& errand) {
      return BankKey::Of(errand.assignment.key.problem().matmul()).Id() ==
             BankKey::Of(spec.key.problem().matmul()).Id();
    });
  };
  while (errands_.size() < kLargestCohort) {
    const std::shared_ptr<Job> job = queue_.TakeAmong(description_.target(), is_stock, has_own_key);
    if (job == nullptr) return;
    job->Start(description_.id());
    Admit(job);
  }
}

absl::Status JobRunner::PlayRound() {
  const auto sharers = static_cast<double>(errands_.size());
  std::vector<BankTurn> turns;
  for (auto next = errands_.begin(); next != errands_.end();) {
    Errand& errand = *next++;
    const JobSpec& spec = errand.job->spec();
    BankSearch& search =
        errand.bank_search
            ? *errand.bank_search
            : errand.bank_search.emplace(errand.assignment, errand.options, *errand.space,
                                         spec.kind == v1::JOB_KIND_TUNE ? nullptr : &spec.tiling);
    if (errand.job->stop_requested()) search.Stop(absl::CancelledError("the job was cancelled"));
    if (spec.deadline) search.Limit((*spec.deadline - device_.Now()) / sharers);
    if (std::optional<v1::Answer> entry = search.Next()) {
      turns.push_back({.search = &search, .entry = *std::move(entry)});
    } else {
      End(errand, Store(errand, search.Finish()));
    }
  }
  if (turns.empty()) return absl::OkStatus();
  TT_ASSIGN_OR_RETURN(const UniqueFd lock, Lock());
  return PlayBankRound(turns, device_);
}

absl::StatusOr<v1::Answer> JobRunner::Store(const Errand& errand, JobResult result) {
  for (const v1::Trial& trial : result.trials) metrics_.CountTrial(trial.outcome());
  // What failed on a sick device says nothing about the candidates.
  if (result.trials.empty() || IsDeviceFault(result.answer.status())) return result.answer;

  db::Run run = {.key = errand.assignment.key,
                 .kind = errand.job->spec().kind,
                 .provenance = MakeProvenance(description_.id(), errand.assignment.seed),
                 .error = std::string(result.answer.status().message()),
                 .trials = std::move(result.trials)};
  if (result.answer.ok() && !result.answer->has_provenance())
    *result.answer->mutable_provenance() = run.provenance;
  if (result.is_new_winner) run.winner = *result.answer;
  TT_RETURN_IF_ERROR(records_.Commit(run));
  return result.answer;
}

void JobRunner::End(const Errand& errand, absl::StatusOr<v1::Answer> answer) {
  LogResult(*errand.job, description_, answer);
  metrics_.CountJob(answer.ok());
  queue_.Finish(errand.job, std::move(answer));
  errands_.erase(std::ranges::find(errands_, errand.job, &Errand::job));
}

}  // namespace tiletune
