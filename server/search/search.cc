#include "server/search/search.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tiletune {
namespace {

// A tried point's weight is exp(-kFalloff * squared distance), so one flipped flag leaves 2%.
constexpr float kFalloff = 4;

// The weight of the belief that the prior is as far off here as it is on average.
constexpr double kPriorWeight = 0.25;

// An unseen region counts as this much faster, in log time.
constexpr double kOptimism = 0.5;

// A failure counts as this much slower than usual, to steer away from its neighbours.
constexpr double kFailureError = 0.5;

constexpr double kRealGain = 1.02;
constexpr size_t kFewestTrialsToConverge = 30;

}  // namespace

Search::Search(const std::vector<SearchPoint>& points)
    : dimensions_(points.empty() ? 0 : points.front().features.size()),
      features_(points.size() * dimensions_) {
  for (size_t d = 0; d < dimensions_; ++d) {
    double low = std::numeric_limits<double>::infinity();
    double high = -low;
    for (const SearchPoint& point : points) {
      low = std::min(low, point.features[d]);
      high = std::max(high, point.features[d]);
    }
    for (size_t i = 0; i < points.size() && low < high; ++i) {
      features_[i * dimensions_ + d] =
          static_cast<float>((points[i].features[d] - low) / (high - low));
    }
  }
  estimates_.reserve(points.size());
  for (const SearchPoint& point : points)
    estimates_.push_back({.log_prior = std::log(point.prior)});
}

std::optional<size_t> Search::Next() const {
  const double usual_error = successes_ == 0 ? 0 : error_sum_ / static_cast<double>(successes_);
  std::optional<size_t> best;
  double best_score = 0;
  for (size_t i = 0; i < estimates_.size(); ++i) {
    const Estimate& estimate = estimates_[i];
    if (estimate.tried) continue;
    const double weight = estimate.weight + kPriorWeight;
    const double error = (estimate.weighted_error + kPriorWeight * usual_error) / weight;
    const double score = estimate.log_prior + error - kOptimism * std::sqrt(kPriorWeight / weight);
    if (!best || score < best_score) {
      best = i;
      best_score = score;
    }
  }
  return best;
}

void Search::Report(size_t point, std::optional<double> time) {
  estimates_[point].tried = true;
  ++trials_;
  if (!time && successes_ == 0) return;  // There is no scale yet to express a failure on.
  const double error = time ? std::log(*time) - estimates_[point].log_prior
                            : error_sum_ / static_cast<double>(successes_) + kFailureError;
  if (time) {
    ++successes_;
    error_sum_ += error;
    if (!best_time_ || *time * kRealGain < *best_time_) {
      best_time_ = time;
      trials_at_last_gain_ = trials_;
    }
  }
  const float* here = features_.data() + point * dimensions_;
  for (size_t i = 0; i < estimates_.size(); ++i) {
    float distance = 0;
    for (size_t d = 0; d < dimensions_; ++d) {
      const float difference = features_[i * dimensions_ + d] - here[d];
      distance += difference * difference;
    }
    const double weight = std::exp(-kFalloff * distance);
    estimates_[i].weight += weight;
    estimates_[i].weighted_error += weight * error;
  }
}

bool Search::converged() const {
  return trials_ == estimates_.size() ||
         (trials_ >= kFewestTrialsToConverge && trials_ >= 2 * trials_at_last_gain_);
}

}  // namespace tiletune
