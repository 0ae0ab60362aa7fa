#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/job_kind.h"
#include "server/jobs/device_lock.h"
#include "server/jobs/past_trials.h"
#include "server/jobs/scheduler.h"
#include "server/tuning/restart_driver.h"
#include "server/worker/python_device.h"
#include "server/worker/worker_device.h"

namespace tiletune {

// Runs jobs on one device, from one thread, and stores their results.
class JobRunner {
 public:
  JobRunner(const Catalog& catalog, Records& records, Metrics& metrics, JobQueue& queue,
            const SchedulerOptions& options, const v1::Device& description);

  // Runs a job to its end. A stock operator's job brings waiting jobs of the same operator with it,
  // to share the worker's starts. The error is a DeviceFault, after which TakeUnfinished returns
  // the jobs that have not ended.
  absl::Status Run(const std::shared_ptr<Job>& job);
  std::vector<std::shared_ptr<Job>> TakeUnfinished();

 private:
  // A job that this device has taken from the queue.
  struct ActiveJob {
    std::shared_ptr<Job> job;
    std::unique_ptr<Space> space;
    JobSettings settings;
    std::unique_ptr<StockJob> stock;
  };

  void Admit(const std::shared_ptr<Job>& job);
  absl::StatusOr<JobSettings> SettingsFor(Job& job, const Space& space);
  bool ShouldStop() const;
  absl::StatusOr<UniqueFd> Lock() const;
  template <typename Worker>
  absl::Status Build(Worker& device);
  template <typename Worker>
  absl::Status RunAlone(Worker& device);
  absl::Status RunGroup(const JobKind& kind);
  void GrowGroup(const JobKind& kind);
  absl::Status VisitGroup();
  absl::StatusOr<v1::Answer> Store(const ActiveJob& active, JobResult result);
  void End(const ActiveJob& active, absl::StatusOr<v1::Answer> answer);

  const Catalog& catalog_;
  Records& records_;
  Metrics& metrics_;
  JobQueue& queue_;
  const SchedulerOptions& options_;
  const v1::Device& description_;
  PastTrials past_trials_;
  DeviceLock lock_;
  std::list<ActiveJob> active_;
  WorkerDevice device_;
  std::unique_ptr<PythonDevice> python_device_;  // Null if no Python kernels were loaded.
};

}  // namespace tiletune
