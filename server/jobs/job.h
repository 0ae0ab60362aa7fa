#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// What a job was asked to do.
struct JobSpec {
  v1::JobKind kind = v1::JOB_KIND_TUNE;
  v1::Query key;
  std::optional<double> budget_seconds;
  // On the monotonic clock. Only jobs that share a device need it beside their budgets.
  std::optional<double> deadline;
  bool force = false;
  bool refine = false;
  bool exhaustive = false;
  std::optional<uint32_t> seed;
  bool background = false;
  v1::Tiling tiling;  // To measure.
};

// Whether a stored record makes the job needless.
inline bool Satisfies(const v1::Answer& record, const JobSpec& spec) {
  return spec.kind == v1::JOB_KIND_TUNE && !spec.force &&
         (!spec.refine || record.search().converged());
}

// A job's state, shared by the device that runs it and any number of watchers. Watchers read the
// latest state rather than a queue of events, so a slow one holds up nobody. Thread-safe.
class Job {
 public:
  struct Snapshot {
    v1::Job job;
    std::optional<absl::StatusOr<v1::Answer>> result;  // Once it has ended.
  };

  Job(int32_t id, JobSpec spec);

  int32_t id() const { return id_; }
  const JobSpec& spec() const { return spec_; }

  // A background job that someone asks for is one no longer.
  void AddRequest();
  bool background() const { return background_; }
  void Start(const std::string& device_id);
  void Requeue();
  void SetProgress(const v1::Progress& progress);
  void SetProgress(const v1::SweepProgress& progress);
  void Finish(absl::StatusOr<v1::Answer> result);

  // Asks the device to stop. The first reason stands.
  void RequestStop(const absl::Status& reason);
  bool stop_requested() const { return stop_requested_; }

  // The state when the job has ended or after `seconds`, whichever is first.
  Snapshot Await(double seconds) const;

 private:
  const int32_t id_;
  const JobSpec spec_;
  std::atomic<bool> stop_requested_ = false;
  std::atomic<bool> background_ = spec_.background;
  mutable std::mutex mutex_;
  mutable std::condition_variable ended_;
  Snapshot state_;
  double started_at_ = 0;
  absl::Status stop_reason_;
};

}  // namespace tiletune
