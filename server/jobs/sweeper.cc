#include "server/jobs/sweeper.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "api/error.h"
#include "api/limits.h"
#include "api/timestamp.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "google/protobuf/util/time_util.h"
#include "kernels/stock_operator.h"
#include "ops/key.h"
#include "server/jobs/sweep_plan.h"
#include "server/log.h"
#include "server/tuning/restart_driver.h"

namespace tiletune {
namespace {

using google::protobuf::util::TimeUtil;

// A sweep's progress lists only its first failures, so that the message stays small.
constexpr int kFailuresListed = 100;
// How soon a sweep notices that it was cancelled, or that a job on another device has ended.
constexpr double kPollSeconds = 0.1;
// No job of a sweep gets a shorter budget than this, which would not even cover its set-up.
constexpr double kShortestBudgetSeconds = 0.05;

absl::Status Validate(const v1::SweepRequest& request, const Scheduler& scheduler) {
  if (request.items_size() > kMaxWorkloadProblems) {
    return absl::ResourceExhaustedError(absl::StrCat("items has ", request.items_size(),
                                                     " problems, above the limit of ",
                                                     kMaxWorkloadProblems));
  }
  if (request.has_budget_seconds()) {
    TT_RETURN_IF_ERROR(scheduler.ValidateBudget(request.budget_seconds()));
  }
  if (request.has_total_budget_seconds() &&
      (request.total_budget_seconds() <= 0 || !std::isfinite(request.total_budget_seconds()))) {
    return absl::InvalidArgumentError("total_budget_seconds must be above 0");
  }
  for (const v1::SweepItem& item : request.items()) {
    if (std::isnan(item.weight()) || item.weight() < 0 || item.weight() >= 1e200) {
      return absl::InvalidArgumentError("each weight must be a number of 0 or more");
    }
  }
  return absl::OkStatus();
}

class SweepRun {
 public:
  SweepRun(const Catalog& catalog, Records& records, Scheduler& scheduler, db::Sweep sweep)
      : catalog_(catalog), records_(records), scheduler_(scheduler), sweep_(std::move(sweep)) {}

  // Lists the problems to tune. Fails if none of them is valid, since the request itself is then
  // wrong.
  absl::Status Plan() {
    std::vector<SweepPlan::Task> tasks;
    absl::flat_hash_map<std::string, size_t> positions;
    for (const v1::SweepItem& item : sweep_.request.items()) {
      const absl::StatusOr<v1::Query> key = catalog_.MakeKey(item.query());
      if (!key.ok()) {
        Fail(item.query(), key.status());
        continue;
      }
      const auto [position, is_new] = positions.emplace(IdentityOf(*key), tasks.size());
      if (is_new) tasks.push_back({.key = *key});
      tasks[position->second].weight += item.has_weight() ? item.weight() : 1;
    }
    if (tasks.empty() && progress_.failed() > 0) return ToStatus(progress_.failures(0).error());
    progress_.set_total(progress_.failed() + static_cast<int32_t>(tasks.size()));
    progress_.set_stored(static_cast<int32_t>(
        std::erase_if(tasks, [&](const SweepPlan::Task& task) { return IsDone(task.key); })));
    if (!tasks.empty()) TT_RETURN_IF_ERROR(records_.store().RequireWritable());
    plan_ = SweepPlan(std::move(tasks));
    return absl::OkStatus();
  }

  const v1::SweepProgress& progress() const { return progress_; }
  void set_id(int64_t id) { sweep_.id = id; }

  absl::Status Run(Job& job) {
    job.Start("");
    started_ = MonotonicSeconds();
    while (!job.stop_requested() && (plan_.left() > 0 || !running_.empty())) {
      for (const std::string& target : plan_.Targets()) Feed(target);
      Report(job);
      if (!running_.empty()) running_.front()->Await(kPollSeconds);
      std::erase_if(running_,
                    [&](const std::shared_ptr<Job>& child) { return Collect(*child, job); });
    }
    for (const std::shared_ptr<Job>& child : running_) {
      if (child->Await(0).job.requests() == 1) scheduler_.queue().Cancel(child);
    }
    for (const std::shared_ptr<Job>& child : running_) {
      while (child->stop_requested() && !child->Await(kPollSeconds).result) continue;
    }
    running_.clear();
    Report(job);
    return job.stop_requested() ? absl::CancelledError() : absl::OkStatus();
  }

 private:
  JobSpec SpecFor(const v1::Query& key) const {
    return {.key = key, .force = sweep_.request.force(), .refine = sweep_.request.refine()};
  }

  // Whether a key needs no job. That includes a key which a forced sweep had already measured again
  // before the daemon restarted.
  bool IsDone(const v1::Query& key) const {
    const std::optional<v1::Answer> record = records_.index().Find(key);
    return record && (Satisfies(*record, SpecFor(key)) ||
                      (sweep_.spent_seconds > 0 &&
                       TimeUtil::TimestampToMicroseconds(record->provenance().time()) >=
                           sweep_.created_unix_us));
  }

  double Elapsed() const { return MonotonicSeconds() - started_; }

  double SecondsLeft() const {
    return sweep_.request.total_budget_seconds() - sweep_.spent_seconds - Elapsed();
  }

  void Feed(const std::string& target) {
    const auto devices =
        std::max<size_t>(std::ranges::count(scheduler_.devices(), target, &v1::Device::target), 1);
    const size_t group =
        std::clamp<size_t>(scheduler_.options().max_waiting_jobs / devices, 1, kLargestGroup);
    while (true) {
      // A device takes a whole group of the stock operator's jobs at once.
      size_t seats = 0;
      for (const std::shared_ptr<Job>& child : running_) {
        if (child->spec().key.target() != target) continue;
        seats += IsStock(child->spec().key) ? 1 : group;
      }
      if (seats >= devices * group) return;
      const auto pool = static_cast<double>(devices);
      const double seconds =
          std::min(pool * SecondsLeft(), pool * (SecondsLeft() + Elapsed()) - promised_[target]);
      const auto task = plan_.Take(target, std::max(seconds, 0.0));
      if (!task) return;
      const absl::StatusOr<std::shared_ptr<Job>> child = Submit(task->first, task->second);
      if (child.ok()) {
        running_.push_back(*child);
        if (IsStock(task->first)) promised_[target] += (*child)->spec().budget_seconds.value_or(0);
      } else {
        Fail(task->first, child.status());
      }
    }
  }

  absl::StatusOr<std::shared_ptr<Job>> Submit(const v1::Query& key, double share) {
    const v1::SweepRequest& request = sweep_.request;
    JobSpec spec = SpecFor(key);
    if (request.has_budget_seconds()) spec.budget_seconds = request.budget_seconds();
    if (request.has_total_budget_seconds()) {
      if (SecondsLeft() < kShortestBudgetSeconds) {
        return absl::DeadlineExceededError("the total budget ended before its turn");
      }
      spec.budget_seconds =
          std::min({std::max(share, kShortestBudgetSeconds), SecondsLeft(),
                    spec.budget_seconds.value_or(scheduler_.options().max_budget_seconds)});
    }
    if (request.has_total_budget_seconds()) spec.deadline = MonotonicSeconds() + SecondsLeft();
    return scheduler_.Submit(std::move(spec));
  }

  bool Collect(const Job& child, const Job& job) {
    const Job::Snapshot state = child.Await(0);
    if (!state.result) return false;
    if (state.result->ok()) {
      progress_.set_tuned(progress_.tuned() + 1);
      if (const JobSpec& spec = child.spec(); IsStock(spec.key) && spec.budget_seconds) {
        promised_[spec.key.target()] -=
            std::max(*spec.budget_seconds - (*state.result)->search().elapsed_seconds(), 0.0);
      }
    } else if (!job.stop_requested()) {
      Fail(child.spec().key, state.result->status());
    }
    // If the time spent cannot be stored, a resumed sweep merely gets that time again.
    if (sweep_.id != 0) {
      records_.store().SetSweepTime(sweep_.id, sweep_.spent_seconds + Elapsed()).IgnoreError();
    }
    return true;
  }

  void Fail(const v1::Query& query, const absl::Status& error) {
    progress_.set_failed(progress_.failed() + 1);
    if (progress_.failures_size() == kFailuresListed) return;
    v1::SweepFailure& failure = *progress_.add_failures();
    *failure.mutable_query() = query;
    *failure.mutable_error() = ToError(error);
  }

  void Report(Job& job) {
    const auto left = static_cast<double>(plan_.left() + running_.size());
    const double each = progress_.tuned() > 0                 ? Elapsed() / progress_.tuned()
                        : sweep_.request.has_budget_seconds() ? sweep_.request.budget_seconds()
                                                              : kDefaultBudgetSeconds;
    const bool timed = sweep_.request.has_total_budget_seconds() && left > 0;
    progress_.set_eta_seconds(timed ? std::max(SecondsLeft(), 0.0) : left * each);
    progress_.clear_current();
    if (!running_.empty()) *progress_.mutable_current() = running_.front()->spec().key;
    job.SetProgress(progress_);
  }

  const Catalog& catalog_;
  Records& records_;
  Scheduler& scheduler_;
  db::Sweep sweep_;
  SweepPlan plan_{std::vector<SweepPlan::Task>()};
  v1::SweepProgress progress_;
  std::vector<std::shared_ptr<Job>> running_;
  // For each target, the device time that stock operators' jobs have used or may still use. Those
  // jobs take turns on a device, so the wall clock does not show what they have been granted.
  absl::flat_hash_map<std::string, double> promised_;
  double started_ = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Job>> Sweeper::Start(const v1::SweepRequest& request) {
  TT_RETURN_IF_ERROR(Validate(request, scheduler_));
  return Launch({.request = request,
                 .created_unix_us = TimeUtil::TimestampToMicroseconds(CurrentTimestamp())});
}

absl::Status Sweeper::Resume() {
  if (!lasting_) return absl::OkStatus();
  TT_ASSIGN_OR_RETURN(const std::vector<db::Sweep> sweeps, records_.store().ListSweeps());
  for (const db::Sweep& sweep : sweeps) {
    const absl::StatusOr<std::shared_ptr<Job>> job = Launch(sweep);
    if (job.ok()) {
      LogInfo(absl::StrCat("job ", (*job)->id(), " resumes an unfinished sweep"));
    } else {
      LogWarning(absl::StrCat("an unfinished sweep cannot be resumed: ", job.status().message()));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Job>> Sweeper::Launch(db::Sweep sweep) {
  std::string request = sweep.request.SerializeAsString();
  const MutexLock lock(mutex_);
  active_.remove_if([](const Active& other) { return other.job->Await(0).result.has_value(); });
  for (const Active& other : active_) {
    if (other.request != request || other.job->stop_requested()) continue;
    other.job->AddRequest();
    return other.job;
  }
  if (active_.size() == kMostSweeps) {
    return absl::ResourceExhaustedError(absl::StrCat(kMostSweeps, " sweeps are running already"));
  }
  auto run = std::make_shared<SweepRun>(catalog_, records_, scheduler_, sweep);
  TT_RETURN_IF_ERROR(run->Plan());
  if (lasting_ && sweep.id == 0 && run->progress().stored() < run->progress().total()) {
    TT_ASSIGN_OR_RETURN(sweep.id, records_.store().AddSweep(sweep));
    run->set_id(sweep.id);
  }
  TT_ASSIGN_OR_RETURN(std::shared_ptr<Job> job,
                      scheduler_.queue().Submit({.kind = v1::JOB_KIND_SWEEP}));
  job->SetProgress(run->progress());
  const auto body = [this, run, job, id = sweep.id] {
    const absl::Status status = run->Run(*job);
    // A sweep that the daemon's stop cut short stays in the store, for the next daemon to resume.
    if (id != 0 && !scheduler_.queue().closed()) records_.store().RemoveSweep(id).IgnoreError();
    scheduler_.queue().Finish(job, status.ok() ? absl::StatusOr<v1::Answer>(v1::Answer()) : status);
  };
  active_.push_back({.request = std::move(request), .job = job, .thread = std::jthread(body)});
  return job;
}

}  // namespace tiletune
