#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/catalog.h"
#include "kernels/seed_banks.h"
#include "server/jobs/device_health.h"
#include "server/jobs/job_queue.h"
#include "server/monitor/metrics.h"
#include "server/store/records.h"
#include "server/tuning/job_settings.h"
#include "server/worker/python_options.h"

namespace tiletune {

struct SchedulerOptions {
  std::string worker_program;
  BackendOptions backends;
  PythonOptions python;
  std::filesystem::path lock_dir;
  int64_t max_trial_bytes = 0;  // The most memory for one trial's operands and workspace.
  double max_budget_seconds = 86400;
  size_t max_waiting_jobs = JobQueue::kMaxWaiting;
  std::vector<v1::Device> devices;  // The devices that jobs may use.
  SeedBanks seed_banks;
  // Whether jobs take every sample as quiet; see JobSettings::assume_quiet.
  bool assume_quiet = false;
};

// Admits jobs and runs them, with a thread and a worker process for each device. A winner is
// committed to the store, then enters the index, and only then does its job end. Thread-safe.
class Scheduler {
 public:
  Scheduler(const Catalog& catalog, Records& records, Metrics& metrics, SchedulerOptions options);

  // Cancels the unfinished jobs, and waits for the devices' threads.
  ~Scheduler();

  absl::Status ValidateBudget(std::optional<double> seconds) const;
  // FAILED_PRECONDITION unless jobs may use a device of the key's target, with its kernel version.
  absl::Status RequireDevice(const v1::Query& key) const;
  absl::Status RequireHealthyDevice(const std::string& target) const;

  // The refusal that Submit would give a job that this daemon could never run.
  absl::Status RequireRunnable(const JobSpec& spec) const;

  // Queues a job, or refuses it at once if it could never run.
  absl::StatusOr<std::shared_ptr<Job>> Submit(JobSpec spec);

  JobQueue& queue() { return queue_; }
  const std::vector<v1::Device>& devices() const { return options_.devices; }
  const DeviceHealth& health() const { return health_; }
  const SchedulerOptions& options() const { return options_; }

 private:
  void SetAside(const v1::Device& device, const absl::Status& fault);
  absl::Status RequireMemory(const JobSpec& spec, const Space& space) const;
  void Serve(const v1::Device& description);

  const Catalog& catalog_;
  Records& records_;
  Metrics& metrics_;
  SchedulerOptions options_;
  JobQueue queue_;
  DeviceHealth health_;
  std::vector<std::jthread> threads_;
};

}  // namespace tiletune
