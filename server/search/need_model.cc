#include "server/search/need_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace tiletune {
namespace {

// Each formula takes this many steps of a Metropolis walk after every piece of news. More formulas
// and steps give a better vote, at a cost that must stay far below that of one compile.
constexpr int kFormulas = 12;
constexpr int kStepsOfWalk = 1200;
// Enough for two operands, an accumulator, what is fixed and a second phase.
constexpr size_t kMostProducts = 5;
// Only the latest observations of each kind are kept, so that learning has a bounded cost. They lie
// where the search is.
constexpr size_t kMostObservations = 48;

// Padding and scratch space keep a need from following any formula more closely than this.
constexpr double kLeastError = 0.03;
// Before any observation, that error is trusted as if this many had shown it.
constexpr double kObservationsInPrior = 3;
// A fit is news if the model gave it at least this risk.
constexpr double kSurprisingRisk = 0.2;
// How often the two rules fail, as when a larger tile is planned more cleverly.
constexpr double kRiskUnderRule = 0.03;

// The powers that a step may give a feature, in halves and the usual ones more often, and how
// unlikely each part of a formula is beforehand, as minus the logarithm of its odds.
constexpr std::array kPowers = {0, 0, 0, 0, 2, 2, 2, 2, 2, 1, 3, 4, -2};
constexpr double kCostOfPlainPower = 0.5;
constexpr double kCostOfOtherPower = 2;
constexpr double kCostOfProduct = 1;

// Nearly the logarithm of the ratio, but cheaper, and bounded so that no outlier rules the fit.
double RelativeGap(double a, double b) { return 2 * (a - b) / (a + b); }

}  // namespace

double NeedModel::Product::At(const std::vector<double>& features) const {
  double value = factor;
  for (size_t i = 0; i < powers.size(); ++i) {
    if (powers[i] == 0) continue;
    const double base = powers[i] < 0 ? 1 / features[i] : features[i];
    for (int halves = std::abs(powers[i]); halves > 0; halves -= 2)
      value *= halves == 1 ? std::sqrt(base) : base;
  }
  return value;
}

double NeedModel::Formula::At(const std::vector<double>& features) const {
  std::array<double, 2> sums{};
  for (const Product& product : products) sums[product.phase] += product.At(features);
  return std::max(sums[0], sums[1]);
}

NeedModel::NeedModel(size_t features, uint32_t seed)
    : features_(features),
      random_(seed),
      formulas_(kFormulas, {.products = {{.powers = std::vector<int>(features)}}}),
      directions_(features, 1) {}

void NeedModel::AddOverflow(const std::vector<double>& features, double share) {
  if (overflows_.size() == kMostObservations) overflows_.erase(overflows_.begin());
  overflows_.push_back({.features = features, .share = share});
  has_news_ = is_changed_ = true;
}

void NeedModel::AddFit(const std::vector<double>& features) {
  if (Risk(features) > kRiskUnderRule) {
    is_changed_ = true;
    has_news_ = has_news_ || Vote(features) >= kSurprisingRisk;
  }
  if (fits_.size() == kMostObservations) {
    // The fit that is farthest from overflowing says least about the limit.
    fits_.erase(std::ranges::min_element(
        fits_, {}, [&](const Observation& fit) { return Vote(fit.features); }));
  }
  fits_.push_back({.features = features, .share = 1});
}

// The standard distributions are avoided, since their results differ between libraries.
double NeedModel::Uniform() { return (static_cast<double>(random_()) + 0.5) * 0x1p-32; }

// Most steps keep the formula's value at one overflow, since few others would be accepted.
void NeedModel::Mutate(Formula& formula) {
  std::vector<Product>& products = formula.products;
  const Observation& anchor = overflows_[Below(overflows_.size())];
  const size_t chosen = Below(products.size());
  const double before = products[chosen].At(anchor.features);
  const auto change_powers = [&](Product& product, double value) {
    for (size_t i = Below(2); i < 2 && features_ > 0; ++i)
      product.powers[Below(features_)] = kPowers[Below(kPowers.size())];
    product.factor *= value / product.At(anchor.features);
  };
  const double step = Uniform();
  if (step < 0.3) {
    products[chosen].factor *= std::exp((2 * Uniform() - 1) * std::exp(-3 * Uniform()));
  } else if (step < 0.4) {
    // A step that lets one product explain an overflow that the formula is far from.
    change_powers(products[chosen], anchor.share * (Below(2) == 0 ? 1 : Uniform()));
  } else if (step < 0.7) {
    change_powers(products[chosen], before);
  } else if (step < 0.73) {
    products[chosen].phase ^= 1U;
  } else if (step < 0.8 && products.size() < kMostProducts) {
    products.push_back(products[chosen]);
    products.back().phase ^= 1U;
    change_powers(products.back(), anchor.share * (Below(2) == 0 ? 1 : Uniform()));
  } else if (step < 0.9 && products.size() < kMostProducts) {
    const double part = Uniform();
    products.push_back(products[chosen]);
    products[chosen].factor *= 1 - part;
    change_powers(products.back(), before * part);
  } else if (products.size() > 1) {
    products.erase(products.begin() + static_cast<ptrdiff_t>(chosen));
    Product& heir = products[Below(products.size())];
    if (Below(2) == 0) heir.factor *= 1 + before / heir.At(anchor.features);
  }
  if (Below(4) != 0) return;
  const double scale = anchor.share / formula.At(anchor.features);
  for (Product& product : products) product.factor *= scale;
}

// Sets the formula's error, and returns minus the logarithm of its probability.
double NeedModel::Judge(Formula& formula) const {
  const double count = static_cast<double>(overflows_.size()) + kObservationsInPrior;
  double squares = count * kLeastError * kLeastError;
  for (const Observation& overflow : overflows_) {
    const double gap = RelativeGap(formula.At(overflow.features), overflow.share);
    squares += gap * gap;
  }
  for (const Observation& fit : fits_) {
    const double gap = std::max(RelativeGap(formula.At(fit.features), fit.share), 0.0);
    squares += gap * gap;
  }
  formula.error = std::sqrt(squares / count);
  double cost = count * std::log(formula.error);
  for (const Product& product : formula.products) {
    cost += kCostOfProduct;
    for (const int power : product.powers) {
      if (power != 0) cost += power == 2 ? kCostOfPlainPower : kCostOfOtherPower;
    }
  }
  return cost;
}

void NeedModel::Walk() {
  // A formula this much less likely than the best is stuck, and goes on from the best instead.
  constexpr double kHopelessCost = 10;
  std::array<double, kFormulas> costs{};
  Formula next;
  for (int i = 0; i < kFormulas; ++i) {
    costs[i] = Judge(formulas_[i]);
    for (int step = 0; step < kStepsOfWalk; ++step) {
      next = formulas_[i];
      Mutate(next);
      // A cost that is no number, as when a product leaves the range of a double, is refused.
      if (const double cost = Judge(next); cost < costs[i] - std::log(Uniform())) {
        std::swap(formulas_[i], next);
        costs[i] = cost;
      }
    }
  }
  const auto best = std::ranges::min_element(costs) - costs.begin();
  for (int i = 0; i < kFormulas; ++i) {
    if (costs[i] > costs[best] + kHopelessCost) formulas_[i] = formulas_[best];
  }
}

bool NeedModel::Learn() {
  if (overflows_.empty()) return false;
  if (!std::exchange(has_news_, false)) return std::exchange(is_changed_, false);
  Walk();
  for (size_t i = 0; i < features_; ++i) {
    // A feature matters if doubling it changes the need at the overflows, by the mean of the votes.
    double change = 0;
    for (const Observation& overflow : overflows_) {
      std::vector<double> doubled = overflow.features;
      doubled[i] *= 2;
      for (const Formula& formula : formulas_)
        change += RelativeGap(formula.At(doubled), formula.At(overflow.features));
    }
    change /= static_cast<double>(overflows_.size()) * kFormulas;
    directions_[i] = change > 2 * kLeastError ? 1 : change < -2 * kLeastError ? -1 : 0;
  }
  is_changed_ = false;
  return true;
}

bool NeedModel::IsNoLarger(const std::vector<double>& a, const std::vector<double>& b) const {
  for (size_t i = 0; i < features_; ++i) {
    if (directions_[i] * (a[i] - b[i]) > 0) return false;
  }
  return true;
}

double NeedModel::Risk(const std::vector<double>& features) const {
  const bool fits = std::ranges::any_of(
      fits_, [&](const Observation& fit) { return IsNoLarger(features, fit.features); });
  const bool overflows = std::ranges::any_of(
      overflows_, [&](const Observation& other) { return IsNoLarger(other.features, features); });
  const double vote = Vote(features);
  if (fits == overflows) return vote;
  return fits ? std::min(vote, kRiskUnderRule) : std::max(vote, 1 - kRiskUnderRule);
}

double NeedModel::Vote(const std::vector<double>& features) const {
  double sum = 0;
  for (const Formula& formula : formulas_) {
    // Student's t with two degrees of freedom, whose long tails still rank the hopeless.
    const double z = RelativeGap(formula.At(features), 1) / formula.error;
    sum += std::isnan(z) ? 0.5 : 0.5 + z / (2 * std::sqrt(2 + z * z));
  }
  return sum / kFormulas;
}

}  // namespace tiletune
