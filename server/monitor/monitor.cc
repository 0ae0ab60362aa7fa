#include "server/monitor/monitor.h"

#include <utility>

#include "base/pause.h"
#include "server/monitor/log.h"

namespace tiletune {
namespace {

// The sampling period trades the delay of health and gauges against the cost of listing all jobs.
constexpr double kSampleSeconds = 0.5;

}  // namespace

Monitor::Monitor(const Catalog& catalog, Records& records, Scheduler& scheduler, Metrics& metrics,
                 std::function<void(const Health&)> report)
    : catalog_(catalog), records_(records), scheduler_(scheduler), metrics_(metrics) {
  const Health first = Sample();
  report(first);
  thread_ = std::jthread([this, first, report = std::move(report)](const std::stop_token& stop) {
    for (Health last = first; Pause(stop, kSampleSeconds);) {
      records_.store().CheckFile();
      if (!last.database) records_.store().TryWriting();
      const Health now = Sample();
      if (now == last) continue;
      if (now.database && !last.database) LogInfo("the database can be written again");
      if (!now.database && last.database)
        LogWarning("the database cannot be written, or is no longer at its path; lookups go on");
      report(last = now);
    }
  });
}

Health Monitor::Sample() {
  Health health = {.database = records_.store().healthy()};
  Metrics::Levels levels = {.records = static_cast<int64_t>(records_.index().size()),
                            .database_ok = health.database};
  for (const v1::Job& job : scheduler_.queue().List()) {
    if (job.state() == v1::JOB_STATE_QUEUED) ++levels.waiting_jobs;
    if (job.state() == v1::JOB_STATE_RUNNING) ++levels.running_jobs;
  }
  for (const v1::Device& device : scheduler_.devices()) {
    ++(scheduler_.health().FaultOf(device.id()) ? levels.faulty_devices : levels.usable_devices);
    health.devices = health.devices && scheduler_.RequireHealthyDevice(device.target()).ok();
  }
  for (const v1::Finding& finding : catalog_.Findings()) {
    if (finding.result() == v1::STEP_RESULT_FAILED && !scheduler_.devices().empty())
      health.devices = false;
  }
  metrics_.Set(levels);
  return health;
}

}  // namespace tiletune
