#pragma once

#include <functional>
#include <thread>

#include "server/jobs/scheduler.h"
#include "server/metrics.h"

namespace tiletune {

struct Health {
  bool operator==(const Health&) const = default;

  bool database = true;  // The last write succeeded.
  bool devices = true;   // None that is present is unusable, and each target has one to tune on.
};

// Samples the daemon twice a second for the metrics, and reports each change of its health. While
// writes fail it keeps trying one, so that health returns by itself.
class Monitor {
 public:
  // The first sample is taken before this returns.
  Monitor(const Catalog& catalog, Records& records, Scheduler& scheduler, Metrics& metrics,
          std::function<void(const Health&)> report);

 private:
  Health Sample();

  const Catalog& catalog_;
  Records& records_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  std::jthread thread_;
};

}  // namespace tiletune
