#include "server/tuning/disturbance.h"

#include <algorithm>

#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// A job waits for a quiet device for as long as its budget lasts, but no longer than this at a
// stretch. Work that has run for a minute will likely go on, and other jobs are waiting.
constexpr double kLongestWaitSeconds = 60;

// A baseline this many times slower than its best shares its device. An idle virtual machine drifts
// by a third, and a shared core halves the speed.
constexpr double kSlowRatio = 1.7;

}  // namespace

bool Disturbance::IsHopeless() const { return lost_in_a_row_ > kLongestWaitSeconds; }

bool Disturbance::NoteBaseline(double time_us) {
  slow_in_a_row_ = time_us > kSlowRatio * best_us_ ? slow_in_a_row_ + 1 : 0;
  latest_us_[times_++ % latest_us_.size()] = time_us;
  if (times_ >= latest_us_.size()) best_us_ = std::min(best_us_, Median(latest_us_));
  return slow_in_a_row_ >= 2;
}

}  // namespace tiletune
