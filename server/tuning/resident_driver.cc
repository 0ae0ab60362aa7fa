#include "server/tuning/resident_driver.h"

#include "server/tuning/engine.h"

namespace tiletune {

JobResult RunResident(const JobSettings& settings, const Space& space, Device& device,
                      const Pace& pace) {
  const double start = device.Now();
  Engine engine(settings, space, pace);
  if (engine.status().ok()) {
    const Budget& budget = engine.job().budget;
    engine.job().log.Report(v1::STAGE_SETUP);
    const absl::Status prepared =
        device.Prepare(settings.key, settings.seed, start + budget.HardStop());
    engine.Stop(absl::IsDeadlineExceeded(prepared) ? budget.TooShort("the inputs were made")
                                                   : prepared);
  }
  while (std::optional<LaunchOrder> order = engine.Ask(device.Now() - start)) {
    order->deadline += start;
    order->latest_deadline += start;
    const absl::StatusOr<LaunchResult> result = device.Launch(*order);
    engine.Tell(result, device.Now() - start);
  }
  return engine.Finish();
}

}  // namespace tiletune
