#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "tiletune/v1/record.pb.h"

namespace tiletune {

// The order of a sweep's problems, and their shares of its time. It reads no clock.
class SweepPlan {
 public:
  struct Task {
    v1::Query key;
    double weight = 0;
  };

  // The tasks are distinct.
  explicit SweepPlan(std::vector<Task> tasks);

  size_t left() const { return left_; }
  std::vector<std::string> Targets() const;

  // The heaviest that is left for a target, and its part of `seconds`, the device time that is
  // left. What a problem does not use goes to those after it.
  std::optional<std::pair<v1::Query, double>> Take(const std::string& target, double seconds);

 private:
  std::map<std::string, std::deque<Task>> by_target_;
  size_t left_;
  double weight_left_ = 0;
};

}  // namespace tiletune
