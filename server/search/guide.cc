#include "server/search/guide.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tiletune {
namespace {

constexpr double kOtherFamily = 3;
// Fewer trials than this teach less than the prior knows.
constexpr size_t kFewestExamples = 40;
// A lesson this many doublings further away than the nearest counts 1/e as much.
constexpr double kReach = 4;
// How much slower than the best a tiling is matters up to about this logarithm. A failure counts as
// that slow.
constexpr float kMostExcess = 0.5F;

// The guide leads this many trials, and chooses them from this many of the forest's best points.
constexpr int kMostLed = 32;
constexpr size_t kGuidedPoolSize = 256;
// The deviation of a time that the trees' disagreement does not explain, and that of its noise.
constexpr float kUnexplained = 0.04F;
constexpr float kNoise = 0.015F;
// A point is worth its expected time less this many deviations, which rewards the unknown.
constexpr float kOptimism = 1.5F;
// A point that needs a compile must promise to be this much faster.
constexpr float kCompilePenalty = 0.02F;

// The search may stop after this many trials, if the last ones brought no gain and a lesson is
// near.
constexpr int kFewestToSettle = 28;
constexpr int kTrialsWithoutGain = 14;
constexpr double kNearEnough = 2.5;
constexpr float kGainThatCounts = 0.02F;

float Squeezed(float excess) {
  return excess <= 0 ? excess : kMostExcess * std::tanh(excess / kMostExcess);
}

// Each feature also enters as its ratio to each size, since a tile that spans one problem should
// teach about the tile that spans another.
std::vector<float> FeaturesOf(const SearchPoint& point, const SearchShape& shape,
                              bool is_own_family) {
  std::vector<float> features;
  features.reserve(point.features.size() * (1 + shape.sizes.size()));
  for (const double value : point.features)
    features.push_back(static_cast<float>(value > 0 ? std::log2(value) : value - 1));
  for (size_t i = 0; i < point.features.size(); ++i) {
    for (const float size : shape.sizes) {
      if (point.features[i] > 2 && size > 0) features.push_back(features[i] - size);
      if (point.features[i] <= 2 || size <= 0) features.push_back(-32);
    }
  }
  // The sizes and the prior are repeated, so that random splits try them more often.
  for (int copy = 0; copy < 3; ++copy) {
    features.insert(features.end(), shape.sizes.begin(), shape.sizes.end());
    features.push_back(static_cast<float>(std::log(point.prior / shape.default_prior)));
    features.push_back(features.back());
    features.push_back(is_own_family ? 1 : 0);
  }
  return features;
}

// What the prior expects of Squeezed's value. The forest learns only the rest, so the prior still
// speaks where no lesson does.
float PriorShare(const SearchPoint& point, const SearchShape& shape) {
  constexpr float kTrust = 0.5F;
  return kTrust * Squeezed(static_cast<float>(std::log(point.prior / shape.default_prior)));
}

}  // namespace

double SearchShape::DistanceTo(const SearchShape& other) const {
  double distance = family == other.family ? 0 : kOtherFamily;
  for (size_t i = 0; i < sizes.size(); ++i) distance += std::abs(sizes[i] - other.sizes[i]);
  return distance;
}

std::unique_ptr<Guide> Guide::Create(const std::vector<std::shared_ptr<const Lesson>>& lessons,
                                     const SearchShape& shape, uint32_t seed) {
  double nearest = HUGE_VAL;
  for (const auto& lesson : lessons) nearest = std::min(nearest, shape.DistanceTo(lesson->shape));
  std::vector<Forest::Example> examples;
  for (const auto& lesson : lessons) {
    double best = HUGE_VAL;
    for (const std::optional<double> time : lesson->times)
      best = std::min(best, time.value_or(best));
    const double weight = std::exp((nearest - shape.DistanceTo(lesson->shape)) / kReach);
    for (size_t i = 0; i < lesson->points.size(); ++i) {
      const SearchPoint& point = lesson->points[i];
      const std::optional<double> time = lesson->times[i];
      const float excess =
          time ? Squeezed(static_cast<float>(std::log(*time / best))) : kMostExcess;
      examples.push_back(
          {.features = FeaturesOf(point, lesson->shape, lesson->shape.family == shape.family),
           .value = excess - PriorShare(point, lesson->shape),
           .weight = static_cast<float>(weight)});
    }
  }
  if (examples.size() < kFewestExamples) return nullptr;
  return std::make_unique<Guide>(Forest(examples, seed), shape, nearest);
}

Guide::Guide(Forest forest, const SearchShape& shape, double nearest)
    : forest_(std::move(forest)), shape_(shape), nearest_(nearest) {}

double Guide::Add(const SearchPoint& point, bool is_compiled) {
  Point& added = points_.emplace_back(
      Point{.features = FeaturesOf(point, shape_, true), .variant = point.variant});
  added.deviations = forest_.Predict(added.features);
  added.features.resize(point.features.size());
  const float mean = std::reduce(added.deviations.begin(), added.deviations.end()) / Forest::kTrees;
  for (float& estimate : added.deviations) estimate -= mean;
  added.expected = mean + PriorShare(point, shape_);
  compiled_.resize(std::max<size_t>(compiled_.size(), point.variant + 1));
  if (is_compiled) compiled_[point.variant] = true;
  return shape_.default_prior * std::exp(added.expected);
}

void Guide::ChoosePool() {
  pool_.resize(points_.size());
  std::iota(pool_.begin(), pool_.end(), 0);
  std::ranges::stable_sort(pool_, {}, [&](size_t i) { return points_[i].expected; });
  pool_.resize(std::min(pool_.size(), kGuidedPoolSize));
  for (size_t feature = 0; feature < points_[0].features.size(); ++feature) {
    const auto value = [&](size_t i) { return points_[i].features[feature]; };
    const auto [low, high] = std::ranges::minmax(pool_, {}, value);
    scales_.push_back(1 / std::max(value(high) - value(low), 1.0F));
  }
}

// Two points err alike if the same trees disagree about both, or if their features are close.
float Guide::Covariance(const Point& a, const Point& b) const {
  float distance = 0;
  for (size_t i = 0; i < scales_.size(); ++i)
    distance += scales_[i] * std::abs(a.features[i] - b.features[i]);
  const float of_trees =
      std::inner_product(a.deviations.begin(), a.deviations.end(), b.deviations.begin(), 0.0F) /
      Forest::kTrees;
  // The constant stands for the best time, which is unknown.
  return 1 + 0.5F * of_trees + kUnexplained * kUnexplained * std::exp(-distance / 2);
}

std::vector<size_t> Guide::Next(size_t count) {
  if (reported_ >= kMostLed) return {};
  if (pool_.empty()) ChoosePool();
  const auto trials = static_cast<Eigen::Index>(trials_.size());
  float fastest = HUGE_VALF;
  for (const Trial& trial : trials_) fastest = std::min(fastest, trial.log_time);
  Eigen::MatrixXd covariance(trials, trials);
  Eigen::VectorXd errors(trials);
  for (Eigen::Index i = 0; i < trials; ++i) {
    const Point& point = points_[trials_[i].point];
    const float excess = Squeezed(trials_[i].log_time - fastest);
    for (Eigen::Index j = 0; j < trials; ++j)
      covariance(i, j) = Covariance(point, points_[trials_[j].point]);
    // A slow trial says little about the fast ones.
    covariance(i, i) += kNoise * kNoise + 0.1F * excess * excess;
    errors[i] = excess - point.expected;
  }
  const Eigen::LLT<Eigen::MatrixXd> factor(covariance);
  const Eigen::VectorXd weights = factor.solve(errors);

  std::vector<std::pair<double, size_t>> scored;
  Eigen::VectorXd shared(trials);
  for (const size_t index : pool_) {
    const Point& point = points_[index];
    if (point.tried) continue;
    for (Eigen::Index i = 0; i < trials; ++i)
      shared[i] = Covariance(point, points_[trials_[i].point]);
    const double variance =
        trials == 0 ? 0 : Covariance(point, point) - shared.dot(factor.solve(shared));
    scored.emplace_back(point.expected + shared.dot(weights) -
                            kOptimism * std::sqrt(std::max(variance, 0.0)) +
                            (compiled_[point.variant] ? 0 : kCompilePenalty),
                        index);
  }
  std::ranges::sort(scored);
  std::vector<size_t> best;
  for (size_t i = 0; i < std::min(count, scored.size()); ++i) best.push_back(scored[i].second);
  return best;
}

void Guide::Report(size_t point, std::optional<double> time) {
  points_[point].tried = true;
  compiled_[points_[point].variant] = true;
  ++reported_;
  if (!time) return;
  const auto log_time = static_cast<float>(std::log(*time));
  if (trials_.empty() || log_time < last_gain_ - kGainThatCounts) {
    last_gain_ = log_time;
    reported_at_last_gain_ = reported_;
  }
  if (reported_ <= kMostLed) trials_.push_back({.point = point, .log_time = log_time});
}

// A gain that came after the guide's own trials shows that the lessons misled.
bool Guide::is_settled() const {
  return nearest_ <= kNearEnough && !trials_.empty() && reported_ >= kFewestToSettle &&
         reported_at_last_gain_ <= kMostLed &&
         reported_ - reported_at_last_gain_ >= kTrialsWithoutGain;
}

}  // namespace tiletune
