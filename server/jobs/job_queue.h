#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/jobs/job.h"

namespace tiletune {

// Hands jobs to devices, first come, first served, and remembers recent ones. Thread-safe.
class JobQueue {
 public:
  static constexpr size_t kMaxWaiting = 1024;
  static constexpr size_t kFinishedKept = 256;

  explicit JobQueue(size_t max_waiting = kMaxWaiting) : max_waiting_(max_waiting) {}

  // A tune of a key that is already waiting or running returns that job. Any other job
  // that is not in the background stops those of its target that are, with GaveWay. A sweep is
  // only listed: no device takes it.
  absl::StatusOr<std::shared_ptr<Job>> Submit(JobSpec spec);

  static absl::Status GaveWay() { return absl::CancelledError("it gave way to another job"); }

  bool closed() const;

  // No job is waiting or running.
  bool idle() const;

  // Blocks for the next job of a target. Null once the queue is closed.
  std::shared_ptr<Job> Take(const std::string& target);

  // Of the jobs at the front of a target's queue that are `among`, takes the first that is
  // `wanted`. Null if there is none.
  using Test = absl::FunctionRef<bool(const JobSpec&)>;
  std::shared_ptr<Job> TakeAmong(const std::string& target, Test among, Test wanted);

  // Ends a job that was taken.
  void Finish(const std::shared_ptr<Job>& job, absl::StatusOr<v1::Answer> result);

  // Puts a job that was taken back at the front, for another device.
  void Requeue(const std::shared_ptr<Job>& job);

  // Ends the waiting jobs of a target.
  void FailWaiting(const std::string& target, const absl::Status& reason);

  // Returns after `seconds`, or when the queue is closed.
  void Pause(double seconds);

  // A waiting job ends now; a running one is asked to.
  void Cancel(const std::shared_ptr<Job>& job);

  absl::StatusOr<std::shared_ptr<Job>> Find(int32_t id) const;

  // Oldest first.
  std::vector<v1::Job> List() const;

  // Cancels every job and refuses new ones.
  void Close();

 private:
  // These need `mutex_`.
  void Stop(const std::shared_ptr<Job>& job, const absl::Status& reason);
  void Retire(const std::shared_ptr<Job>& job, absl::StatusOr<v1::Answer> result);

  size_t max_waiting_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int32_t, std::shared_ptr<Job>> jobs_;
  std::deque<std::shared_ptr<Job>> waiting_;
  std::deque<int32_t> finished_;
  // Unfinished tunes, by their key's identity.
  std::map<std::string, std::shared_ptr<Job>> tuning_;
  std::weak_ptr<Job> background_;  // The latest; there is only one at a time.
  int32_t next_id_ = 1;
  bool closed_ = false;
};

}  // namespace tiletune
