#pragma once

#include <functional>
#include <thread>

#include "server/jobs/scheduler.h"
#include "server/monitor/metrics.h"

namespace tiletune {

struct Health {
  bool operator==(const Health&) const = default;

  bool database = true;  // Whether the database can be written.
  // Whether every device that is present is usable, and each target has a device to tune on.
  bool devices = true;
};

// Samples the daemon twice a second for the metrics, and reports each change in the daemon's
// health. While database writes fail, the monitor keeps trying a write, so that health returns
// without a restart.
class Monitor {
 public:
  // The constructor takes and reports the first sample before returning.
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
