#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/jobs/job.h"

namespace tiletune {

// Hands jobs to devices, first come, first served, and remembers recently finished jobs.
// Thread-safe.
class JobQueue {
 public:
  // The default limit on waiting jobs, which trades room for a burst of requests against memory and
  // the time to scan the queue.
  static constexpr size_t kMaxWaiting = 1024;
  // The number of finished jobs that Find and List still know, which trades history against memory.
  static constexpr size_t kFinishedKept = 256;

  explicit JobQueue(size_t max_waiting = kMaxWaiting) : max_waiting_(max_waiting) {}

  // Queues a job. A request to tune a key that is already waiting or running returns the existing
  // job. Any new job stops a background job of the same target, with the status GaveWay. A sweep is
  // only listed, and no device takes a sweep.
  absl::StatusOr<std::shared_ptr<Job>> Submit(JobSpec spec);

  // The CANCELLED status of a background job that was stopped for another job. IsGaveWay
  // recognises the status by a payload, whatever its message.
  static absl::Status GaveWay();
  static bool IsGaveWay(const absl::Status& status);

  bool closed() const;

  // Whether no job is waiting or running.
  bool idle() const;

  // Waits for the next job of a target. Returns null once the queue is closed.
  std::shared_ptr<Job> Take(const std::string& target);

  // Looks through a target's waiting jobs from the front, as long as they pass `among`, and takes
  // the first job that also passes `wanted`. Returns null if no such job is found.
  using Test = absl::FunctionRef<bool(const JobSpec&)>;
  std::shared_ptr<Job> TakeAmong(const std::string& target, Test among, Test wanted);

  // Ends a job that a device has taken from the queue.
  void Finish(const std::shared_ptr<Job>& job, absl::StatusOr<v1::Answer> result);

  // Puts a job that was taken back at the front of the queue, for another device.
  void Requeue(const std::shared_ptr<Job>& job);

  // Ends the waiting jobs of a target.
  void FailWaiting(const std::string& target, const absl::Status& reason);

  // Sleeps until `seconds` have passed or the queue is closed.
  void Pause(double seconds);

  // Ends a waiting job at once, or asks a running job to stop.
  void Cancel(const std::shared_ptr<Job>& job);

  absl::StatusOr<std::shared_ptr<Job>> Find(int32_t id) const;

  // Lists the unfinished and recently finished jobs, oldest first.
  std::vector<v1::Job> List() const;

  // Cancels every job, and refuses new jobs.
  void Close();

 private:
  void Stop(const std::shared_ptr<Job>& job, const absl::Status& reason)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Retire(const std::shared_ptr<Job>& job, absl::StatusOr<v1::Answer> result)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_waiting_;
  mutable Mutex mutex_;
  ConditionVariable changed_;
  std::map<int32_t, std::shared_ptr<Job>> jobs_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::shared_ptr<Job>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::deque<int32_t> finished_ ABSL_GUARDED_BY(mutex_);
  // The unfinished tuning jobs, by the identity of their key.
  std::map<std::string, std::shared_ptr<Job>> tuning_ ABSL_GUARDED_BY(mutex_);
  // The latest background job. Only one background job is unfinished at a time.
  std::weak_ptr<Job> background_ ABSL_GUARDED_BY(mutex_);
  int32_t next_id_ ABSL_GUARDED_BY(mutex_) = 1;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tiletune
