#include "server/jobs/sweeper.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "api/timestamp.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "google/protobuf/util/time_util.h"
#include "server/cover/cover_run.h"
#include "server/jobs/sweep_run.h"
#include "server/monitor/log.h"

namespace tiletune {
namespace {

using google::protobuf::util::TimeUtil;

absl::Status Validate(const v1::SweepRequest& request, const Scheduler& scheduler) {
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
    return AsTransient(
        absl::ResourceExhaustedError(absl::StrCat(kMostSweeps, " sweeps are running already")));
  }
  std::shared_ptr<Sweep> run;
  if (sweep.request.cover().empty()) {
    run = std::make_shared<SweepRun>(catalog_, records_, scheduler_, sweep);
  } else {
    run = std::make_shared<CoverRun>(catalog_, records_, scheduler_, sweep);
  }
  TT_RETURN_IF_ERROR(run->Plan());
  TT_ASSIGN_OR_RETURN(std::shared_ptr<Job> job,
                      scheduler_.queue().Submit({.kind = v1::JOB_KIND_SWEEP}));
  if (sweep.id != 0) job->Leave();  // Nobody is waiting for a resumed sweep.
  // A sweep is stored only once nothing else can refuse it, or a restart would run what was
  // refused.
  if (lasting_ && sweep.id == 0 && run->has_work()) {
    const absl::StatusOr<int64_t> id = records_.store().AddSweep(sweep);
    if (!id.ok()) scheduler_.queue().Finish(job, id.status());
    TT_ASSIGN_OR_RETURN(sweep.id, id);
    run->set_id(sweep.id);
  }
  job->SetProgress(run->progress());
  const auto body = [this, run, job, id = sweep.id, created = sweep.created_unix_us] {
    const absl::Status status = run->Run(*job);
    // A sweep that the daemon's stop cut short stays in the store, for the next daemon to resume.
    if (id != 0 && (status.ok() || !job->stopped_by_shutdown()))
      records_.store().RemoveSweep(id, created);
    scheduler_.queue().Finish(job, status.ok() ? absl::StatusOr<v1::Answer>(v1::Answer()) : status);
  };
  active_.push_back({.request = std::move(request), .job = job, .thread = std::jthread(body)});
  return job;
}

}  // namespace tiletune
