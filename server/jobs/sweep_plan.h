#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "tiletune/v1/record.pb.h"

namespace tiletune {

// The order of a sweep's problems, and their shares of its time. The plan reads no clock.
class SweepPlan {
 public:
  struct Task {
    v1::Query key;
    double weight = 0;
  };

  // The tasks' keys must be distinct.
  explicit SweepPlan(std::vector<Task> tasks);

  size_t left() const { return left_; }
  std::vector<std::string> Targets() const;

  // The heaviest problem that is left for a target, and its share of `seconds`, which is the device
  // time that is left. Time that a problem does not use thus goes to the problems after it.
  std::optional<std::pair<v1::Query, double>> Take(const std::string& target, double seconds);

 private:
  std::map<std::string, std::deque<Task>> by_target_;
  size_t left_;
  double weight_left_ = 0;
};

}  // namespace tiletune
