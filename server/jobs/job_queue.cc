#include "server/jobs/job_queue.h"

#include <algorithm>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/system.h"
#include "ops/key.h"

namespace tiletune {
namespace {

constexpr absl::string_view kGaveWayPayload = "tiletune/gave-way";

absl::Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

}  // namespace

absl::Status JobQueue::GaveWay() {
  absl::Status status = absl::CancelledError("it gave way to another job");
  status.SetPayload(kGaveWayPayload, absl::Cord());
  return status;
}

bool JobQueue::IsGaveWay(const absl::Status& status) {
  return status.GetPayload(kGaveWayPayload).has_value();
}

absl::StatusOr<std::shared_ptr<Job>> JobQueue::Submit(JobSpec spec) {
  const bool shareable = spec.kind == v1::JOB_KIND_TUNE;
  const std::string identity = IdentityOf(spec.key);
  const MutexLock lock(mutex_);
  if (closed_) return Stopping();
  if (const auto same = tuning_.find(identity);
      shareable && same != tuning_.end() && !same->second->stop_requested()) {
    if (!spec.background) same->second->AddRequest();
    return same->second;
  }
  // A sweep takes no place in the queue, and waits for room for its jobs.
  if (spec.kind != v1::JOB_KIND_SWEEP && waiting_.size() >= max_waiting_) {
    return AsTransient(absl::ResourceExhaustedError(
        absl::StrCat("the queue is full: ", max_waiting_,
                     " jobs are waiting already (tiletuned --max-queued-jobs)")));
  }
  if (const std::shared_ptr<Job> other = background_.lock();
      other != nullptr && other->background() && other->spec().key.target() == spec.key.target()) {
    Stop(other, GaveWay());
  }
  auto job = std::make_shared<Job>(next_id_++, std::move(spec));
  if (job->background()) background_ = job;
  jobs_[job->id()] = job;
  if (job->spec().kind != v1::JOB_KIND_SWEEP) waiting_.push_back(job);
  if (shareable) tuning_[identity] = job;
  changed_.NotifyAll();
  return job;
}

bool JobQueue::closed() const {
  const MutexLock lock(mutex_);
  return closed_;
}

bool JobQueue::idle() const {
  const MutexLock lock(mutex_);
  return jobs_.size() == finished_.size();
}

std::shared_ptr<Job> JobQueue::Take(const std::string& target) {
  const MutexLock lock(mutex_);
  while (!closed_) {
    const auto next = std::ranges::find_if(
        waiting_, [&](const auto& job) { return job->spec().key.target() == target; });
    if (next != waiting_.end()) {
      std::shared_ptr<Job> job = *next;
      waiting_.erase(next);
      return job;
    }
    changed_.Wait(mutex_);
  }
  return nullptr;
}

std::shared_ptr<Job> JobQueue::TakeAmong(const std::string& target, Test among, Test wanted) {
  const MutexLock lock(mutex_);
  const auto next = std::ranges::find_if(waiting_, [&](const auto& job) {
    return job->spec().key.target() == target && (!among(job->spec()) || wanted(job->spec()));
  });
  if (next == waiting_.end() || !among((*next)->spec())) return nullptr;
  std::shared_ptr<Job> job = *next;
  waiting_.erase(next);
  return job;
}

void JobQueue::Finish(const std::shared_ptr<Job>& job, absl::StatusOr<v1::Answer> result) {
  const MutexLock lock(mutex_);
  Retire(job, std::move(result));
}

void JobQueue::Requeue(const std::shared_ptr<Job>& job) {
  const MutexLock lock(mutex_);
  if (job->stop_requested()) return Retire(job, absl::CancelledError());
  job->Requeue();
  waiting_.push_front(job);
  changed_.NotifyAll();
}

void JobQueue::FailWaiting(const std::string& target, const absl::Status& reason) {
  const MutexLock lock(mutex_);
  std::erase_if(waiting_, [&](const std::shared_ptr<Job>& job) {
    mutex_.AssertHeld();
    if (job->spec().key.target() != target) return false;
    Retire(job, reason);
    return true;
  });
}

void JobQueue::Pause(double seconds) {
  const MutexLock lock(mutex_);
  changed_.WaitFor(mutex_, seconds, [&] {
    mutex_.AssertHeld();
    return closed_;
  });
}

void JobQueue::Cancel(const std::shared_ptr<Job>& job) {
  const MutexLock lock(mutex_);
  Stop(job, absl::CancelledError(absl::StrCat("job ", job->id(), " was cancelled")));
}

absl::StatusOr<std::shared_ptr<Job>> JobQueue::Find(int32_t id) const {
  const MutexLock lock(mutex_);
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return absl::NotFoundError(absl::StrCat("there is no job ", id));
  return found->second;
}

std::vector<v1::Job> JobQueue::List() const {
  const MutexLock lock(mutex_);
  std::vector<v1::Job> jobs;
  jobs.reserve(jobs_.size());
  for (const auto& [id, job] : jobs_) jobs.push_back(job->Await(0).job);
  return jobs;
}

void JobQueue::Close() {
  const MutexLock lock(mutex_);
  closed_ = true;
  // The loop runs over a copy, because stopping a job can evict an old job from `jobs_`.
  const auto jobs = jobs_;
  for (const auto& [id, job] : jobs) Stop(job, Stopping());
  changed_.NotifyAll();
}

void JobQueue::Stop(const std::shared_ptr<Job>& job, const absl::Status& reason) {
  job->RequestStop(reason);
  if (std::erase(waiting_, job) > 0) Retire(job, absl::CancelledError());
}

void JobQueue::Retire(const std::shared_ptr<Job>& job, absl::StatusOr<v1::Answer> result) {
  const auto same = tuning_.find(IdentityOf(job->spec().key));
  if (same != tuning_.end() && same->second == job) tuning_.erase(same);
  job->Finish(std::move(result));
  finished_.push_back(job->id());
  if (finished_.size() > kFinishedKept) {
    jobs_.erase(finished_.front());
    finished_.pop_front();
  }
}

}  // namespace tiletune
