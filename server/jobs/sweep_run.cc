#include "server/jobs/sweep_run.h"

#include <algorithm>

#include "api/error.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "google/protobuf/util/time_util.h"
#include "kernels/stock_operator.h"
#include "ops/key.h"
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

}  // namespace

SweepRun::SweepRun(const Catalog& catalog, Records& records, Scheduler& scheduler, db::Sweep sweep)
    : catalog_(catalog),
      records_(records),
      scheduler_(scheduler),
      sweep_(std::move(sweep)),
      started_(MonotonicSeconds()) {}

absl::Status SweepRun::Plan() {
  std::vector<SweepPlan::Task> tasks;
  absl::flat_hash_map<std::string, size_t> positions;
  for (const v1::SweepItem& item : sweep_.request.items()) {
    const absl::StatusOr<v1::Query> key = catalog_.MakeKey(item.query());
    if (!key.ok()) {
      item.may_skip() ? Skip() : Fail(item.query(), key.status());
      continue;
    }
    const auto [position, is_new] = positions.emplace(IdentityOf(*key), tasks.size());
    if (is_new) tasks.push_back({.key = *key});
    if (!item.may_skip()) required_.insert(position->first);
    tasks[position->second].weight += item.has_weight() ? item.weight() : 1;
  }
  if (tasks.empty() && progress_.failed() > 0) return ToStatus(progress_.failures(0).error());
  progress_.set_total(progress_.failed() + progress_.skipped() +
                      static_cast<int32_t>(tasks.size()));
  progress_.set_stored(static_cast<int32_t>(
      std::erase_if(tasks, [&](const SweepPlan::Task& task) { return IsDone(task.key); })));
  if (!tasks.empty()) TT_RETURN_IF_ERROR(records_.store().RequireWritable());
  plan_ = SweepPlan(std::move(tasks));
  return absl::OkStatus();
}

absl::Status SweepRun::Run(Job& job) {
  job.Start("");
  while (!job.stop_requested() && write_error_.ok() &&
         (has_work() || !running_.empty() || !held_back_.empty())) {
    for (const std::string& target : plan_.Targets()) Feed(target);
    Report(job);
    if (!running_.empty()) {
      running_.front()->Await(kPollSeconds);
    } else if (!held_back_.empty()) {
      scheduler_.queue().Pause(kPollSeconds);
    }
    std::erase_if(running_,
                  [&](const std::shared_ptr<Job>& child) { return Collect(*child, job); });
  }
  StopChildren();
  Report(job);
  return job.stop_requested() ? absl::CancelledError() : write_error_;
}

JobSpec SweepRun::SpecFor(const v1::Query& key) const {
  return {.key = key,
          .force = sweep_.request.force(),
          .refine = sweep_.request.refine(),
          .needs_quiet = true};
}

// Whether a key needs no job. That includes a key which this sweep had already measured before the
// daemon restarted, and a provisional record that this daemon has no way to measure again.
bool SweepRun::IsDone(const v1::Query& key) const {
  const std::optional<v1::Answer> record = records_.index().Find(key);
  if (!record) return false;
  JobSpec spec = SpecFor(key);
  spec.needs_quiet = IsProvisional(*record) && records_.store().RequireWritable().ok() &&
                     scheduler_.RequireDevice(key).ok();
  return Satisfies(*record, spec) ||
         (sweep_.spent_seconds > 0 &&
          TimeUtil::TimestampToMicroseconds(record->provenance().time()) >= sweep_.created_unix_us);
}

double SweepRun::Elapsed() const { return MonotonicSeconds() - started_; }

double SweepRun::SecondsLeft() const {
  return sweep_.request.total_budget_seconds() - sweep_.spent_seconds - Elapsed();
}

// A device takes one job at a time, or a whole group of a stock operator's jobs.
bool SweepRun::HasRoom(const std::string& target, size_t devices) const {
  const size_t group =
      std::clamp<size_t>(scheduler_.options().max_waiting_jobs / devices, 1, kLargestGroup);
  size_t seats = 0;
  for (const std::shared_ptr<Job>& child : running_) {
    if (child->spec().key.target() == target) seats += IsStock(child->spec().key) ? 1 : group;
  }
  return seats < devices * group;
}

void SweepRun::Feed(const std::string& target) {
  const auto devices =
      std::max<size_t>(std::ranges::count(scheduler_.devices(), target, &v1::Device::target), 1);
  const auto pool = static_cast<double>(devices);
  while (HasRoom(target, devices) && !scheduler_.queue().closed()) {
    const double seconds =
        std::min(pool * SecondsLeft(), pool * (SecondsLeft() + Elapsed()) - promised_[target]);
    auto held = held_back_.extract(target);
    const auto task =
        held ? std::optional(std::move(held.mapped())) : plan_.Take(target, std::max(seconds, 0.0));
    if (!task) return;
    const v1::Query& key = task->first;
    const absl::StatusOr<std::shared_ptr<Job>> child = Submit(key, task->second);
    if (child.ok()) {
      running_.push_back(*child);
      if (IsStock(key)) promised_[target] += (*child)->spec().budget_seconds.value_or(0);
    } else if (IsTransient(child.status())) {
      held_back_[target] = *task;
      return;
    } else if (!required_.contains(IdentityOf(key)) && !absl::IsDeadlineExceeded(child.status())) {
      Skip();
    } else {
      Fail(key, child.status());
    }
  }
}

absl::StatusOr<std::shared_ptr<Job>> SweepRun::Submit(const v1::Query& key, double share) {
  const v1::SweepRequest& request = sweep_.request;
  if (request.has_total_budget_seconds() && SecondsLeft() < kShortestBudgetSeconds) {
    return absl::DeadlineExceededError("the total budget ended before its turn");
  }
  // A missing device is found out first, because that is far quicker than listing a space.
  TT_RETURN_IF_ERROR(scheduler_.RequireDevice(key));
  JobSpec spec = SpecFor(key);
  if (request.has_budget_seconds()) spec.budget_seconds = request.budget_seconds();
  if (request.has_total_budget_seconds()) {
    spec.budget_seconds =
        std::min({std::max(share, kShortestBudgetSeconds), SecondsLeft(),
                  spec.budget_seconds.value_or(scheduler_.options().max_budget_seconds)});
    spec.deadline = MonotonicSeconds() + SecondsLeft();
  }
  return scheduler_.Submit(std::move(spec));
}

bool SweepRun::Collect(Job& child, const Job& job) {
  const Job::Snapshot state = child.Await(0);
  if (!state.result) return false;
  child.Leave();
  if (state.result->ok()) {
    progress_.set_tuned(progress_.tuned() + 1);
    if (state.job.progress().search().device_busy())
      progress_.set_disturbed(progress_.disturbed() + 1);
    if (const JobSpec& spec = child.spec(); IsStock(spec.key) && spec.budget_seconds) {
      promised_[spec.key.target()] -=
          std::max(*spec.budget_seconds - (*state.result)->search().elapsed_seconds(), 0.0);
    }
  } else if (!job.stop_requested()) {
    Fail(child.spec().key, state.result->status());
    // A database that cannot be written stops the sweep, since every further result would be lost
    // too.
    if (db::IsWriteError(state.result->status())) write_error_.Update(state.result->status());
  }
  // If the time spent cannot be stored, a resumed sweep merely gets that time again.
  if (sweep_.id != 0)
    records_.store().SetSweepTime(sweep_.id, sweep_.spent_seconds + Elapsed()).IgnoreError();
  return true;
}

// Cancels the sweep's running jobs, except those that another caller is waiting for.
void SweepRun::StopChildren() {
  for (const std::shared_ptr<Job>& child : running_) {
    child->Leave();
    if (child->Await(0).job.waiting() == 0) scheduler_.queue().Cancel(child);
  }
  for (const std::shared_ptr<Job>& child : running_) {
    while (child->stop_requested() && !child->Await(kPollSeconds).result) continue;
  }
  running_.clear();
}

void SweepRun::Fail(const v1::Query& query, const absl::Status& error) {
  progress_.set_failed(progress_.failed() + 1);
  if (progress_.failures_size() == kFailuresListed) return;
  v1::SweepFailure& failure = *progress_.add_failures();
  *failure.mutable_query() = query;
  *failure.mutable_error() = ToError(error);
}

void SweepRun::Report(Job& job) {
  const auto left = static_cast<double>(plan_.left() + running_.size() + held_back_.size());
  const double each = progress_.tuned() > 0                 ? Elapsed() / progress_.tuned()
                      : sweep_.request.has_budget_seconds() ? sweep_.request.budget_seconds()
                                                            : kDefaultBudgetSeconds;
  const bool timed = sweep_.request.has_total_budget_seconds() && left > 0;
  progress_.set_eta_seconds(timed ? std::max(SecondsLeft(), 0.0) : left * each);
  progress_.clear_current();
  if (!running_.empty()) *progress_.mutable_current() = running_.front()->spec().key;
  job.SetProgress(progress_);
}

}  // namespace tiletune
