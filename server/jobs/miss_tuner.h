#pragma once

#include <memory>
#include <thread>

#include "server/jobs/scheduler.h"

namespace tiletune {

// Tunes the keys that lookups have missed, most frequent first and one at a time, while no other
// job wants a device.
class MissTuner {
 public:
  MissTuner(const Catalog& catalog, MissLog& misses, Scheduler& scheduler);

 private:
  void TuneNext();

  const Catalog& catalog_;
  MissLog& misses_;
  Scheduler& scheduler_;
  v1::Query missed_;  // The miss that `job_` is tuning.
  std::shared_ptr<Job> job_;
  std::jthread thread_;
};

}  // namespace tiletune
