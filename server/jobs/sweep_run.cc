#include "server/jobs/sweep_run.h"

#include <algorithm>

#include "api/error.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/job_kind.h"

namespace tiletune {

absl::Status SweepRun::Plan() {
  TT_ASSIGN_OR_RETURN(std::vector<SweepPlan::Task> tasks, ReadTasks());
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

// A device takes one job at a time, or a whole group of a kind that has groups.
bool SweepRun::HasRoom(const std::string& target, size_t devices) const {
  const size_t most_waiting = std::max<size_t>(scheduler_.options().max_waiting_jobs / devices, 1);
  double taken = 0;
  for (const std::shared_ptr<Job>& child : running_) {
    const v1::Query& key = child->spec().key;
    if (key.target() == target)
      taken += 1 / static_cast<double>(std::min(JobKindOf(key)->group_size(), most_waiting));
  }
  // The margin absorbs the rounding of the shares.
  return taken < static_cast<double>(devices) - 1e-6;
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
      if (JobKindOf(key)->group_size() > 1)
        promised_[target] += (*child)->spec().budget_seconds.value_or(0);
    } else if (IsTransient(child.status())) {
      held_back_[target] = *task;
      return;
    } else {
      Refuse(key, child.status());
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
    if (const JobSpec& spec = child.spec(); JobKindOf(spec.key)->group_size() > 1) {
      promised_[spec.key.target()] -= std::max(
          spec.budget_seconds.value_or(0) - (*state.result)->search().elapsed_seconds(), 0.0);
    }
  } else if (!job.stop_requested()) {
    Fail(child.spec().key, state.result->status());
    // A database that cannot be written stops the sweep, since every further result would be lost
    // too.
    if (db::IsWriteError(state.result->status())) write_error_.Update(state.result->status());
  }
  SaveTimeSpent();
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
