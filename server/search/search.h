#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace tiletune {

struct SearchPoint {
  std::vector<double> features;
  double prior = 1;  // Positive, and roughly proportional to the time.
};

// Chooses what to try next. It knows no operator and no device, and is deterministic.
//
// It trusts the prior, corrected by how far off the prior was at tried points nearby, and favours
// regions that it has not yet seen.
class Search {
 public:
  // All points have as many features.
  explicit Search(const std::vector<SearchPoint>& points);

  // The most promising untried point, if any is left.
  std::optional<size_t> Next() const;

  // The time of an untried point, or nothing if it failed.
  void Report(size_t point, std::optional<double> time);

  // All was tried, or the later half of a fair number of trials brought no gain.
  bool converged() const;

 private:
  struct Estimate {
    double log_prior = 0;
    double weight = 0;  // Of the tried points nearby.
    double weighted_error = 0;
    bool tried = false;
  };

  size_t dimensions_;
  std::vector<float> features_;  // Scaled to [0, 1], point by point.
  std::vector<Estimate> estimates_;
  size_t trials_ = 0;
  size_t successes_ = 0;
  double error_sum_ = 0;  // Of log(time / prior).
  std::optional<double> best_time_;
  size_t trials_at_last_gain_ = 0;
};

}  // namespace tiletune
