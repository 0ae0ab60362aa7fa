#pragma once

#include <algorithm>
#include <limits>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/tuning/job_settings.h"
#include "server/tuning/pace.h"

namespace tiletune {

// A job's time, in seconds from the job's start. It reads no clock: the driver says how much time
// has passed.
class Budget {
 public:
  Budget(const JobSettings& settings, const Pace& pace);

  double elapsed() const { return elapsed_; }
  void set_elapsed(double seconds) { elapsed_ = seconds; }

  // The time that the job was granted, as its answer reports it.
  double granted() const { return granted_; }
  // The time that the job may use: what it was granted, unless Limit has cut that short.
  double seconds() const { return std::min(granted_, limit_); }
  double left() const { return seconds() - elapsed_; }
  // Leaves the job at most `left` more seconds, until the next call.
  void Limit(double left) { limit_ = elapsed_ + left; }

  // Whether work that costs this many seconds would end by `stop_by`.
  bool Fits(double cost, double stop_by) const { return elapsed_ + cost <= stop_by; }

  // The time at which even a launch that is under way is stopped.
  double HardStop() const;

  // Fixes the length of an open budget, from the duration of the job's first successful launch.
  // Later calls do nothing.
  void Settle(double launch_seconds);

  // Lengthens a budget that was not given by this many seconds, within its limit.
  void Excuse(double seconds) {
    if (!is_given_) granted_ = std::min(granted_ + seconds, longest_open_);
  }

  // DEADLINE_EXCEEDED: "the budget of 2 s ended before <what>", with advice.
  absl::Status TooShort(absl::string_view what) const;

 private:
  double longest_open_;
  double granted_;
  bool is_given_;
  bool open_;
  double limit_ = std::numeric_limits<double>::infinity();
  double elapsed_ = 0;
};

}  // namespace tiletune
