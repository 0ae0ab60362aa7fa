#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "server/jobs/scheduler.h"

namespace tiletune {

// Runs sweeps, each as a thread that hands one tuning job to each device at a time, so that other
// jobs can come in between. Thread-safe.
class Sweeper {
 public:
  static constexpr size_t kMostSweeps = 16;

  // With `lasting`, a sweep is kept in the store until it ends, for Resume.
  Sweeper(const Catalog& catalog, Records& records, Scheduler& scheduler, bool lasting)
      : catalog_(catalog), records_(records), scheduler_(scheduler), lasting_(lasting) {}

  // The same request as one under way joins that.
  absl::StatusOr<std::shared_ptr<Job>> Start(const v1::SweepRequest& request);

  // Goes on with those that an earlier daemon left unfinished.
  absl::Status Resume();

 private:
  struct Active {
    std::string request;
    std::shared_ptr<Job> job;
    std::jthread thread;  // It ends once the scheduler's queue is closed.
  };

  absl::StatusOr<std::shared_ptr<Job>> Launch(db::Sweep sweep);

  const Catalog& catalog_;
  Records& records_;
  Scheduler& scheduler_;
  bool lasting_;
  std::mutex mutex_;
  std::list<Active> active_;
};

}  // namespace tiletune
