#include "server/jobs/job.h"

#include <utility>

#include "api/error.h"
#include "api/timestamp.h"
#include "base/clock.h"

namespace tiletune {

Job::Job(int32_t id, JobSpec spec) : id_(id), spec_(std::move(spec)) {
  v1::Job& job = state_.job;
  job.set_id(id);
  job.set_kind(spec_.kind);
  job.set_state(v1::JOB_STATE_QUEUED);
  job.set_requests(spec_.background ? 0 : 1);
  job.set_waiting(job.requests());
  job.set_background(spec_.background);
  if (spec_.kind != v1::JOB_KIND_SWEEP) *job.mutable_query() = spec_.key;
  *job.mutable_create_time() = CurrentTimestamp();
}

void Job::AddRequest() {
  const MutexLock lock(mutex_);
  state_.job.set_requests(state_.job.requests() + 1);
  state_.job.set_waiting(state_.job.waiting() + 1);
  state_.job.set_background(false);
  background_ = false;
}

void Job::Leave() {
  const MutexLock lock(mutex_);
  state_.job.set_waiting(state_.job.waiting() - 1);
}

void Job::Start(const std::string& device_id) {
  const MutexLock lock(mutex_);
  state_.job.set_state(v1::JOB_STATE_RUNNING);
  state_.job.set_device(device_id);
  started_at_ = MonotonicSeconds();
}

void Job::Requeue() {
  const MutexLock lock(mutex_);
  state_.job.set_state(v1::JOB_STATE_QUEUED);
  state_.job.clear_device();
  state_.job.clear_progress();
}

void Job::SetProgress(const v1::Progress& progress) {
  const MutexLock lock(mutex_);
  *state_.job.mutable_progress() = progress;
}

void Job::SetProgress(const v1::SweepProgress& progress) {
  const MutexLock lock(mutex_);
  *state_.job.mutable_sweep() = progress;
}

void Job::SetTrials(std::vector<v1::Trial> trials) {
  const MutexLock lock(mutex_);
  state_.trials = std::move(trials);
}

void Job::Finish(absl::StatusOr<v1::Answer> result) {
  const MutexLock lock(mutex_);
  v1::Job& job = state_.job;
  if (job.state() == v1::JOB_STATE_RUNNING) {
    job.mutable_progress()->mutable_search()->set_elapsed_seconds(MonotonicSeconds() - started_at_);
  }
  const bool cancelled = absl::IsCancelled(result.status());
  if (cancelled && !stop_reason_.ok()) result = stop_reason_;
  job.set_state(result.ok() ? v1::JOB_STATE_SUCCEEDED
                : cancelled ? v1::JOB_STATE_CANCELLED
                            : v1::JOB_STATE_FAILED);
  if (!result.ok()) *job.mutable_error() = ToError(result.status());
  state_.result = std::move(result);
  ended_.NotifyAll();
}

void Job::RequestStop(const absl::Status& reason) {
  const MutexLock lock(mutex_);
  stop_reason_.Update(reason);
  stop_requested_ = true;
}

bool Job::stopped_by_shutdown() const {
  const MutexLock lock(mutex_);
  return absl::IsUnavailable(stop_reason_);
}

Job::Snapshot Job::Await(double seconds) const {
  const MutexLock lock(mutex_);
  ended_.WaitFor(mutex_, seconds, [&] {
    mutex_.AssertHeld();
    return state_.result.has_value();
  });
  Snapshot snapshot = state_;
  // The elapsed time advances even during a long launch, so that a watcher sees signs of life.
  if (snapshot.job.state() == v1::JOB_STATE_RUNNING) {
    snapshot.job.mutable_progress()->mutable_search()->set_elapsed_seconds(MonotonicSeconds() -
                                                                           started_at_);
  }
  return snapshot;
}

}  // namespace tiletune
