#pragma once

#include <list>
#include <memory>
#include <thread>

#include "base/mutex.h"
#include "server/jobs/scheduler.h"

namespace tiletune {

// Runs sweeps, each as a thread that hands one tuning job to each device at a time, so that other
// jobs can come in between. Thread-safe.
class Sweeper {
 public:
  // Each sweep holds a thread and its request, so the number that run at once is limited.
  static constexpr size_t kMostSweeps = 16;

  // With `lasting`, a sweep is kept in the store until it ends, for Resume.
  Sweeper(const Catalog& catalog, Records& records, Scheduler& scheduler, bool lasting)
      : catalog_(catalog), records_(records), scheduler_(scheduler), lasting_(lasting) {}

  // Starts a sweep, or joins a running sweep that has the same request.
  absl::StatusOr<std::shared_ptr<Job>> Start(const v1::SweepRequest& request);

  // Resumes the sweeps that an earlier daemon left unfinished.
  absl::Status Resume();

 private:
  struct Active {
    std::string request;
    std::shared_ptr<Job> job;
    // The sweep's thread, which ends at the latest when the scheduler's queue is closed.
    std::jthread thread;
  };

  absl::StatusOr<std::shared_ptr<Job>> Launch(db::Sweep sweep);

  const Catalog& catalog_;
  Records& records_;
  Scheduler& scheduler_;
  bool lasting_;
  Mutex mutex_;
  std::list<Active> active_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
