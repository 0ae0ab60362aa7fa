#include "server/tuning/overflow_guard.h"

#include <algorithm>
#include <cmath>

#include "re2/re2.h"

namespace tiletune {
namespace {

// An overflow teaches more than a fit, so those among this many first compiles are no waste.
constexpr int kCompilesToLearn = 20;
// After them, this share of the compiles may be lost on bets. The fastest candidate often fills a
// buffer nearly or wholly, so a search that never bet would miss it.
constexpr double kShareForBets = 0.05;

// Once no safe candidate is left, the search goes on until it has lost this share.
constexpr double kShareAtLastResort = 0.07;

// The greatest risk of a candidate that is tried: freely, as a bet, and as a last resort.
constexpr double kSafeRisk = 0.15;
constexpr double kRiskOfBet = 0.9;
constexpr double kRiskOfLastResort = 0.5;

// No chip has more kinds of buffer, and each costs a model.
constexpr size_t kMostBuffers = 8;

}  // namespace

std::optional<Overflow> OverflowIn(absl::string_view detail) {
  static const RE2 ascend(R"((\w+) overflow, requires (\d+) bits while (\d+) bits available)");
  static const RE2 gpu(R"(out of resource: ([\w ]+), Required: (\d+), Hardware limit: (\d+))");
  std::string buffer;
  double needed = 0;
  double available = 0;
  for (const RE2* pattern : {&ascend, &gpu}) {
    if (RE2::PartialMatch({detail.data(), detail.size()}, *pattern, &buffer, &needed, &available) &&
        available > 0 && needed > available)
      return Overflow{.buffer = buffer, .share = needed / available};
  }
  return std::nullopt;
}

std::vector<double> OverflowGuard::PositiveFeatures(size_t point) const {
  std::vector<double> features = points_[point].features;
  for (size_t i = 0; i < features.size(); ++i) {
    // A feature that reaches 0 is counted from 1, so that a switch doubles a product.
    if (least_features_[i] <= 0) features[i] += 1 - least_features_[i];
    if (features[i] <= 0) features[i] = 1;
  }
  return features;
}

void OverflowGuard::NoteFit(size_t point) {
  NoteCompile(point);
  if (!fits_.emplace(VariantOf(point), true).second) return;
  fitting_points_.push_back(point);
  for (auto& [buffer, model] : models_) model.AddFit(PositiveFeatures(point));
}

void OverflowGuard::NoteOverflow(size_t point, const Overflow& overflow, bool was_chosen) {
  NoteCompile(point);
  if (!fits_.emplace(VariantOf(point), false).second) return;
  if (was_chosen && std::ssize(compiled_) > kCompilesToLearn) ++wasted_;
  if (models_.empty()) {
    least_features_ = points_.front().features;
    for (const SearchPoint& other : points_) {
      for (size_t i = 0; i < least_features_.size(); ++i)
        least_features_[i] = std::min(least_features_[i], other.features[i]);
    }
  }
  if (models_.size() == kMostBuffers && !models_.contains(overflow.buffer)) return;
  const auto [entry, is_new] = models_.try_emplace(overflow.buffer, least_features_.size(), seed_);
  entry->second.AddOverflow(PositiveFeatures(point), overflow.share);
  if (!is_new) return;
  entry->second.Learn();
  risks_.clear();
  for (const size_t fitting : fitting_points_) entry->second.AddFit(PositiveFeatures(fitting));
}

void OverflowGuard::UpdateRisks() {
  for (auto& [buffer, model] : models_) {
    if (model.Learn()) risks_.clear();
  }
  while (risks_.size() < points_.size()) {
    const std::vector<double> features = PositiveFeatures(risks_.size());
    double fits_all = 1;
    for (const auto& [buffer, model] : models_) fits_all *= 1 - model.Risk(features);
    risks_.push_back(1 - fits_all);
  }
}

std::vector<double> OverflowGuard::Chances(const std::vector<bool>& tried, bool gives_up) {
  if (models_.empty()) return {};
  UpdateRisks();
  double least_risk = 1;
  for (size_t i = 0; i < points_.size(); ++i) {
    if (const auto known = fits_.find(VariantOf(i)); known != fits_.end())
      risks_[i] = known->second ? 0 : 1;
    if (!tried[i]) least_risk = std::min(least_risk, risks_[i]);
  }
  const auto later_compiles = static_cast<double>(std::ssize(compiled_) - kCompilesToLearn);
  double most_risk = kSafeRisk;
  if (wasted_ <= kShareForBets * std::max(later_compiles, 0.0)) {
    most_risk = kRiskOfBet;
  } else if (least_risk > kSafeRisk && wasted_ < kShareAtLastResort * later_compiles - 1) {
    most_risk = kRiskOfLastResort;
  }
  // A model that has seen little, or nothing that fits, must not end the search.
  if (later_compiles < 0 || fitting_points_.empty() || !gives_up)
    most_risk = std::max(most_risk, least_risk);
  std::vector<double> chances(points_.size());
  std::ranges::transform(risks_, chances.begin(),
                         [&](double risk) { return risk <= most_risk ? 1 - risk : 0; });
  return chances;
}

}  // namespace tiletune
