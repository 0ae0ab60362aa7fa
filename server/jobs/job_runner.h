#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "server/jobs/scheduler.h"
#include "server/tuning/bank_search.h"
#include "server/worker/worker_device.h"

namespace tiletune {

// Runs jobs on one device, from one thread, and stores their results.
class JobRunner {
 public:
  JobRunner(const Catalog& catalog, Records& records, Metrics& metrics, JobQueue& queue,
            const SchedulerOptions& options, const v1::Device& description);

  // Ends the job. For the stock operator it also takes waiting jobs, which share its worker's
  // starts. An error is a fault of the device, after which TakeUnfinished has the jobs that it
  // took.
  absl::Status Run(const std::shared_ptr<Job>& job);

  std::vector<std::shared_ptr<Job>> TakeUnfinished();

 private:
  // A job that this device has taken.
  struct Errand {
    std::shared_ptr<Job> job;
    std::unique_ptr<Space> space;
    TuneOptions options;
    Assignment assignment;
    std::optional<BankSearch> bank_search;
  };

  void Admit(const std::shared_ptr<Job>& job);
  absl::Status Brief(Errand& errand) const;
  absl::StatusOr<TuneOptions> OptionsFor(const JobSpec& spec, const Space& space) const;
  bool AllCancelled() const;
  absl::StatusOr<UniqueFd> Lock() const;
  absl::Status Build();
  absl::Status RunAlone();
  absl::Status RunCohort();
  void GrowCohort();
  absl::Status PlayRound();
  absl::StatusOr<v1::Answer> Store(const Errand& errand, JobResult result);
  void End(const Errand& errand, absl::StatusOr<v1::Answer> answer);

  const Catalog& catalog_;
  Records& records_;
  Metrics& metrics_;
  JobQueue& queue_;
  const SchedulerOptions& options_;
  const v1::Device& description_;
  std::list<Errand> errands_;
  WorkerDevice device_;
};

}  // namespace tiletune
