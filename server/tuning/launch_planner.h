#pragma once

#include <cstdint>
#include <optional>

#include "kernels/space.h"
#include "server/tuning/contender.h"
#include "server/tuning/device.h"
#include "server/tuning/pace.h"

namespace tiletune {

// Sizes a job's launches and their watchdogs, and says what they will cost.
class LaunchPlanner {
 public:
  LaunchPlanner(const v1::Query& key, const Space& space, const Pace& pace);

  // One launch whose output is compared with the reference.
  LaunchOrder CheckOrder(const Contender& contender, double deadline) const;
  // One timing sample of a contender that has passed its check.
  LaunchOrder SampleOrder(const Contender& contender, double deadline) const;

  // Whether a checked launch that took this long also serves as a sample.
  bool IsSlow(double time_us) const { return time_us >= slow_kernel_us_; }

  // About how many seconds those two orders take.
  double CheckSeconds(const Contender& contender) const;
  double SampleSeconds(const Contender& contender) const;

  // Shortens later watchdogs, now that a contender has shown how long a sound launch takes.
  void NotePassed(const Contender& contender);

  // No order takes less than this, as when each order needs a new process.
  void set_least_order_seconds(double seconds) { least_order_seconds_ = seconds; }

 private:
  int Warmups(double time_us) const;
  double WatchdogSeconds(const v1::Tiling& tiling) const;

  const Space& space_;
  int64_t operand_bytes_;
  double slow_kernel_us_;
  std::optional<double> fixed_watchdog_seconds_;
  double least_order_seconds_ = 0;
  std::optional<double> quickest_check_seconds_;
};

}  // namespace tiletune
