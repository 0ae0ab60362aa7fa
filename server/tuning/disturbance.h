#pragma once

#include <array>
#include <cstddef>
#include <limits>

namespace tiletune {

// What a job knows of other work on its device: how much time that work has cost it, and how the
// baseline, which is timed again and again, compares with its own best.
class Disturbance {
 public:
  // Count a launch whose time is used, and one whose time is thrown away.
  void NoteKept(double seconds) {
    kept_seconds_ += seconds;
    lost_in_a_row_ = 0;
  }
  void NoteLost(double seconds) {
    lost_seconds_ += seconds;
    lost_in_a_row_ += seconds;
  }

  // The share of the launches' time that was thrown away.
  double LostShare() const {
    return lost_seconds_ > 0 ? lost_seconds_ / (lost_seconds_ + kept_seconds_) : 0;
  }

  // Whether the device has been busy for so long that the job should stop waiting for it.
  bool IsHopeless() const;

  // Takes a time of the baseline that showed no direct sign of other work. Returns whether this
  // time and the one before were both far above the baseline's best. That shows work which the
  // direct signs miss, such as another virtual machine's, or another process's on an accelerator.
  bool NoteBaseline(double time_us);
  // Whether the baseline's last time was far above its best, so that it should be timed again at
  // once.
  bool BaselineIsSuspect() const { return slow_in_a_row_ >= 1; }

 private:
  double kept_seconds_ = 0;
  double lost_seconds_ = 0;
  double lost_in_a_row_ = 0;
  std::array<double, 3> latest_us_{};
  size_t times_ = 0;
  // The least median of three times in a row, which one lucky launch cannot set.
  double best_us_ = std::numeric_limits<double>::infinity();
  int slow_in_a_row_ = 0;
};

}  // namespace tiletune
