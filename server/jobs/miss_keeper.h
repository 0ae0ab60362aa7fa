#pragma once

#include <memory>
#include <thread>

#include "server/jobs/scheduler.h"

namespace tiletune {

// Saves the miss log every few seconds and at the end, so that lookups never touch the disk. If
// asked to, it also tunes the misses, one at a time, while no other job wants a device.
class MissKeeper {
 public:
  MissKeeper(const Catalog& catalog, Records& records, Scheduler& scheduler, bool tunes);

 private:
  void Run(const std::stop_token& stop);
  void Save();
  void TuneNext();

  const Catalog& catalog_;
  db::Store& store_;
  MissLog& misses_;
  Scheduler& scheduler_;
  bool tunes_;
  v1::Query missed_;  // What `job_` is for.
  std::shared_ptr<Job> job_;
  std::jthread thread_;
};

}  // namespace tiletune
