#include "server/cover/cover_run.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "api/error.h"
#include "api/timestamp.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/job_kind.h"
#include "ops/key.h"

namespace tiletune {
namespace {

// About how long a layer takes without a budget, for the estimate of the time that is left.
constexpr double kUsualSecondsForALayer = 25;
// A layer's share of the time beside that of a single key of the same weight.
constexpr double kKeysInALayer = 12;

}  // namespace

absl::Status CoverRun::Plan() {
  TT_ASSIGN_OR_RETURN(const std::vector<SweepPlan::Task> problems, ReadTasks());
  std::vector<v1::Query> keys(problems.size());
  std::ranges::transform(problems, keys.begin(), &SweepPlan::Task::key);
  TT_ASSIGN_OR_RETURN(std::vector<KeyGroup> groups, GroupIntoLayers(keys, sweep_.request.cover()));
  SingleOutProvisional(keys, groups);
  const MutexLock lock(mutex_);
  progress_.set_total(progress_.failed() + progress_.skipped() +
                      static_cast<int32_t>(groups.size()));
  progress_.set_layers(0);
  for (KeyGroup& group : groups) {
    const SweepPlan::Task& heaviest =
        problems[std::ranges::max(group.members, {}, [&](size_t i) { return problems[i].weight; })];
    if (group.layer) progress_.set_layers(progress_.layers() + 1);
    // The root evens the shares out, since a light layer needs as many trials as a heavy one.
    const double weight = std::sqrt(heaviest.weight) * (group.layer ? kKeysInALayer : 1);
    Task task = {.key = heaviest.key, .group = std::move(group), .weight = weight};
    if (NeedsWork(task)) {
      tasks_.push_back(std::move(task));
    } else {
      progress_.set_stored(progress_.stored() + 1);
    }
  }
  if (!tasks_.empty()) TT_RETURN_IF_ERROR(records_.store().RequireWritable());
  // Light layers go first: their trials are cheap, and teach the search for the heavy ones.
  std::ranges::stable_sort(tasks_, {}, &Task::weight);
  planned_ = tasks_.size();
  if (tasks_.empty()) return absl::OkStatus();
  const v1::Query& first = tasks_.front().key;
  const size_t devices = std::max<size_t>(
      std::ranges::count(scheduler_.devices(), first.target(), &v1::Device::target), 1);
  lanes_ = std::min(planned_, std::max(devices, JobKindOf(first)->group_size()));
  return absl::OkStatus();
}

// A provisional record is served before its layer's table, so it is a task of its own.
void CoverRun::SingleOutProvisional(const std::vector<v1::Query>& keys,
                                    std::vector<KeyGroup>& groups) const {
  std::vector<KeyGroup> singles;
  for (const KeyGroup& group : groups) {
    if (!group.layer) continue;
    for (const size_t member : group.members) {
      const std::optional<v1::Answer> record = records_.index().Find(keys[member]);
      if (record && IsProvisional(*record)) singles.push_back({.members = {member}});
    }
  }
  groups.insert(groups.end(), singles.begin(), singles.end());
}

bool CoverRun::NeedsWork(const Task& task) const {
  const KeyGroup& group = task.group;
  if (!group.layer) {
    const bool is_covered = !sweep_.request.force() && !records_.index().Find(task.key) &&
                            records_.answers().Covering(task.key) != nullptr;
    return !is_covered && !IsDone(task.key);
  }
  const bool may_redo =
      records_.store().RequireWritable().ok() && scheduler_.RequireDevice(task.key).ok();
  std::vector<TableIndex::Entry> tables =
      records_.answers().tables().Of(*group.layer, task.key.kernel_version());
  std::erase_if(tables, [&](const TableIndex::Entry& held) {
    const bool wants_redo =
        sweep_.request.force() || sweep_.request.refine() || (IsProvisional(*held) && may_redo);
    return (wants_redo && !IsOwn(*held)) || records_.answers().Covering(KeyOf(*held)) == nullptr;
  });
  // A gap within a table is of sizes that have no legal tiling, so only its ends count.
  std::ranges::sort(tables, {}, [](const auto& held) { return held->table().rows(0).least(); });
  int64_t first_missing = group.least;
  for (const TableIndex::Entry& held : tables) {
    if (held->table().rows(0).least() > first_missing) break;
    first_missing = std::max(first_missing, held->table().rows().rbegin()->greatest() + 1);
  }
  return first_missing <= group.greatest;
}

absl::Status CoverRun::Run(Job& job) {
  job_ = &job;
  job.Start("");
  {
    std::vector<std::jthread> lanes;
    for (size_t lane = 1; lane < lanes_; ++lane) lanes.emplace_back([this] { Work(); });
    Work();
  }
  const MutexLock lock(mutex_);
  progress_.clear_current();
  Report();
  return job.stop_requested() ? absl::CancelledError() : write_error_;
}

std::optional<std::pair<CoverRun::Task, std::optional<double>>> CoverRun::Take() {
  const MutexLock lock(mutex_);
  if (tasks_.empty() || job_->stop_requested() || !write_error_.ok()) return std::nullopt;
  double weight = 0;
  for (const Task& task : tasks_) weight += task.weight;
  const double even = 1 / static_cast<double>(tasks_.size());
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  *progress_.mutable_current() = task.key;
  Report();
  if (!sweep_.request.has_total_budget_seconds()) return std::pair(std::move(task), std::nullopt);
  // A third of the time is shared evenly. What a task leaves goes to those after it.
  const double share = even / 3 + (weight > 0 ? task.weight / weight : even) * 2 / 3;
  return std::pair(std::move(task), std::max(SecondsLeft(), 0.0) *
                                        std::min(share * static_cast<double>(lanes_), 1.0));
}

void CoverRun::Work() {
  while (const auto next = Take()) {
    const auto& [task, seconds] = *next;
    const absl::Status runnable = scheduler_.RequireDevice(task.key);
    const absl::StatusOr<bool> disturbed = runnable.ok() ? Do(task, seconds) : runnable;
    const MutexLock lock(mutex_);
    if (disturbed.ok()) {
      progress_.set_tuned(progress_.tuned() + 1);
      if (*disturbed) progress_.set_disturbed(progress_.disturbed() + 1);
    } else if (!job_->stop_requested()) {
      runnable.ok() ? Fail(task.key, disturbed.status()) : Refuse(task.key, runnable);
      if (db::IsWriteError(disturbed.status())) write_error_.Update(disturbed.status());
    }
    SaveTimeSpent();
    Report();
  }
}

absl::StatusOr<bool> CoverRun::Do(const Task& task, std::optional<double> seconds) {
  const KeyGroup& group = task.group;
  if (!group.layer) {
    TT_ASSIGN_OR_RETURN(const v1::Answer record, Tune(task.key, seconds));
    return IsProvisional(record);
  }
  TT_ASSIGN_OR_RETURN(
      v1::Answer table,
      LayerCover(catalog_, *group.layer, group.least, group.greatest, seconds, *this).Run());
  *table.mutable_provenance()->mutable_time() = CurrentTimestamp();
  TT_RETURN_IF_ERROR(records_.CommitTable(table));
  return IsProvisional(table);
}

void CoverRun::Report() {
  const auto left = static_cast<double>(progress_.total() - progress_.stored() - progress_.tuned() -
                                        progress_.failed() - progress_.skipped());
  const double each =
      progress_.tuned() > 0 ? Elapsed() / progress_.tuned() : kUsualSecondsForALayer;
  const bool timed = sweep_.request.has_total_budget_seconds() && left > 0;
  progress_.set_eta_seconds(timed ? std::max(SecondsLeft(), 0.0) : left * each);
  job_->SetProgress(progress_);
}

absl::StatusOr<Job::Snapshot> CoverRun::RunJob(JobSpec spec, std::optional<double> budget_seconds) {
  const v1::SweepRequest& request = sweep_.request;
  if (request.has_budget_seconds())
    budget_seconds = std::min(budget_seconds.value_or(HUGE_VAL), request.budget_seconds());
  if (request.has_total_budget_seconds()) {
    if (SecondsLeft() < kShortestBudgetSeconds)
      return absl::DeadlineExceededError("the total budget ended before its turn");
    budget_seconds =
        std::min(std::max(budget_seconds.value_or(0), kShortestBudgetSeconds), SecondsLeft());
    spec.deadline = MonotonicSeconds() + SecondsLeft();
  }
  if (budget_seconds)
    spec.budget_seconds = std::min(*budget_seconds, scheduler_.options().max_budget_seconds);
  absl::StatusOr<std::shared_ptr<Job>> submitted = scheduler_.Submit(spec);
  while (IsTransient(submitted.status()) && !job_->stop_requested()) {
    scheduler_.queue().Pause(kPollSeconds);
    submitted = scheduler_.Submit(spec);
  }
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<Job> child, std::move(submitted));
  Job::Snapshot state = child->Await(kPollSeconds);
  while (!state.result && !job_->stop_requested()) state = child->Await(kPollSeconds);
  child->Leave();
  if (state.result) return state;
  // A job that another caller is waiting for goes on.
  if (child->Await(0).job.waiting() == 0) scheduler_.queue().Cancel(child);
  while (child->stop_requested() && !child->Await(kPollSeconds).result) continue;
  return absl::CancelledError();
}

absl::StatusOr<v1::Answer> CoverRun::Tune(const v1::Query& key,
                                          std::optional<double> budget_seconds) {
  if (std::optional<v1::Answer> record = records_.index().Find(key); record && IsDone(key))
    return *std::move(record);
  TT_ASSIGN_OR_RETURN(const Job::Snapshot state, RunJob(SpecFor(key), budget_seconds));
  return state.result.value_or(absl::CancelledError());
}

absl::StatusOr<std::vector<v1::Trial>> CoverRun::Compare(const v1::Query& key,
                                                         const std::vector<v1::Tiling>& contenders,
                                                         std::optional<double> budget_seconds) {
  TT_ASSIGN_OR_RETURN(
      Job::Snapshot state,
      RunJob({.kind = v1::JOB_KIND_MEASURE, .key = key, .contenders = contenders}, budget_seconds));
  TT_RETURN_IF_ERROR(state.result.value_or(absl::CancelledError()).status());
  if (state.job.progress().search().device_busy())
    return absl::UnavailableError("other work disturbed the comparison");
  return std::move(state.trials);
}

bool CoverRun::IsFatal(const absl::Status& error) const {
  return job_->stop_requested() || db::IsWriteError(error);
}

}  // namespace tiletune
