#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "ops/provisional.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// What a job was asked to do.
struct JobSpec {
  v1::JobKind kind = v1::JOB_KIND_TUNE;
  v1::Query key;
  std::optional<double> budget_seconds;
  // The deadline is in MonotonicSeconds. Only jobs that share a device need a deadline as well as a
  // budget.
  std::optional<double> deadline;
  bool force = false;
  bool refine = false;
  bool exhaustive = false;
  bool needs_quiet = false;  // Whether a provisional record is to be measured again.
  std::optional<uint32_t> seed;
  bool background = false;
  v1::Tiling tiling;  // The tiling that a JOB_KIND_MEASURE job measures.
  // In place of `tiling`: several to time against each other, and against a few of the search's
  // own.
  std::vector<v1::Tiling> contenders;
};

inline bool MeasuresOneTiling(const JobSpec& spec) {
  return spec.kind == v1::JOB_KIND_MEASURE && spec.contenders.empty();
}

// Whether a stored record makes the job needless.
inline bool Satisfies(const v1::Answer& record, const JobSpec& spec) {
  return spec.kind == v1::JOB_KIND_TUNE && !spec.force && (!spec.refine || IsConverged(record)) &&
         (!spec.needs_quiet || !IsProvisional(record));
}

// A job's state, shared by the device that runs the job and any number of watchers. Watchers read
// the latest state rather than a queue of events, so a slow watcher holds up nobody. Thread-safe.
class Job {
 public:
  struct Snapshot {
    v1::Job job;
    std::optional<absl::StatusOr<v1::Answer>> result;  // The result is set once the job has ended.
    std::vector<v1::Trial> trials;                     // Kept only for a job with contenders.
  };

  Job(int32_t id, JobSpec spec);

  int32_t id() const { return id_; }
  const JobSpec& spec() const { return spec_; }

  // Counts one more client that asked for the job. A requested job stops being a background job.
  void AddRequest();
  // Counts one client fewer as waiting for the job, which goes on all the same.
  void Leave();
  bool background() const { return background_; }
  void Start(const std::string& device_id);
  void Requeue();
  void SetProgress(const v1::Progress& progress);
  void SetProgress(const v1::SweepProgress& progress);
  void SetTrials(std::vector<v1::Trial> trials);
  void Finish(absl::StatusOr<v1::Answer> result);

  // Asks the device to stop the job. If a stop is requested more than once, the first reason is
  // kept.
  void RequestStop(const absl::Status& reason);
  bool stop_requested() const { return stop_requested_; }
  // Whether the first reason was that the daemon is stopping, and not that somebody cancelled the
  // job.
  bool stopped_by_shutdown() const;

  // Waits until the job has ended or `seconds` have passed, and returns the job's state.
  Snapshot Await(double seconds) const;

 private:
  const int32_t id_;
  const JobSpec spec_;
  std::atomic<bool> stop_requested_ = false;
  std::atomic<bool> background_ = spec_.background;
  mutable Mutex mutex_;
  mutable ConditionVariable ended_;
  Snapshot state_ ABSL_GUARDED_BY(mutex_);
  double started_at_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status stop_reason_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
