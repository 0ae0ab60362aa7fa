#include "server/tuning/launch_planner.h"

#include <algorithm>

#include "ops/problem.h"

namespace tiletune {
namespace {

// A sample of a short kernel launches it back to back for this long, to rise above the timer's
// noise.
constexpr double kSampleMicroseconds = 300;
// Bounds a sample of a kernel whose time is too short for the timer to resolve.
constexpr double kMostLaunchesInSample = 2000;
// About how long an order and its reply take between the daemon and the worker.
constexpr double kRoundTripMicroseconds = 100;
// At worst, how long poisoning and verifying take for each byte of the operands.
constexpr double kCheckSecondsPerByte = 1e-8;
// A rival has no prior, and its first launch may load a large library.
constexpr double kRivalWatchdogSeconds = 60;

int LaunchesPerSample(double time_us) {
  return static_cast<int>(std::clamp(kSampleMicroseconds / time_us, 1.0, kMostLaunchesInSample));
}

}  // namespace

LaunchPlanner::LaunchPlanner(const v1::Query& key, const Space& space, const Pace& pace)
    : space_(space),
      operand_bytes_(OperandBytes(key.problem())),
      slow_kernel_us_(pace.slow_kernel_us),
      fixed_watchdog_seconds_(pace.fixed_watchdog_seconds) {}

LaunchOrder LaunchPlanner::CheckOrder(const Contender& contender, double deadline) const {
  const double checking =
      quickest_check_seconds_ ? 0 : kCheckSecondsPerByte * static_cast<double>(operand_bytes_);
  return {.tiling = contender.tiling,
          .variant = space_.VariantOf(contender.tiling),
          .rival = contender.is_rival,
          .check = true,
          .watchdog_seconds = contender.is_rival ? kRivalWatchdogSeconds
                                                 : WatchdogSeconds(contender.tiling) + checking,
          .deadline = deadline};
}

LaunchOrder LaunchPlanner::SampleOrder(const Contender& contender, double deadline) const {
  return {.tiling = contender.tiling,
          .variant = space_.VariantOf(contender.tiling),
          .rival = contender.is_rival,
          .warmups = Warmups(contender.time_us),
          .launches = LaunchesPerSample(contender.time_us),
          .watchdog_seconds = WatchdogSeconds(contender.tiling) + 10 * contender.check_seconds,
          .deadline = deadline};
}

double LaunchPlanner::CheckSeconds(const Contender& contender) const {
  return std::max(contender.check_seconds, least_order_seconds_);
}

double LaunchPlanner::SampleSeconds(const Contender& contender) const {
  const int launches = Warmups(contender.time_us) + LaunchesPerSample(contender.time_us);
  // A sample can cost more than its launches, since an accelerator flushes its cache around each.
  return std::max({(launches * contender.time_us + kRoundTripMicroseconds) * 1e-6,
                   contender.sample_seconds, least_order_seconds_});
}

void LaunchPlanner::NotePassed(const Contender& contender) {
  quickest_check_seconds_ =
      std::min(quickest_check_seconds_.value_or(contender.check_seconds), contender.check_seconds);
}

int LaunchPlanner::Warmups(double time_us) const {
  return IsSlow(time_us) ? 0 : 1 + LaunchesPerSample(time_us) / 4;
}

// The watchdog is generous until some tiling has passed its check, since the prior may be far off.
// After that, a tiling is stopped once it has taken ten times as long as both the quickest tiling
// and its own prior: whether or not it hangs, it cannot win.
double LaunchPlanner::WatchdogSeconds(const v1::Tiling& tiling) const {
  if (fixed_watchdog_seconds_) return *fixed_watchdog_seconds_;
  const double expected = space_.PriorCost(tiling) * 1e-6;
  if (!quickest_check_seconds_) return 1 + 100 * expected;
  return 0.25 + 10 * std::max(*quickest_check_seconds_, expected);
}

}  // namespace tiletune
