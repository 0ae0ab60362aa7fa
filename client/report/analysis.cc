#include "client/report/analysis.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ops/operator.h"
#include "ops/provisional.h"

namespace tiletune::report {
namespace {

struct Moments {
  void Add(double value) {
    count += 1;
    sum += value;
    squares += value * value;
  }
  double Spread() const { return squares - sum * sum / count; }

  double count = 0, sum = 0, squares = 0;
};

// The moments of the trials' log times, by knob and by the knob's value.
using Groups = std::map<std::string, std::map<std::string, Moments>>;

}  // namespace

v1::Gain GainOf(const v1::Answer& answer) {
  if (answer.has_gain() && !IsProvisional(answer)) return answer.gain();
  v1::Gain none;
  none.set_ratio(1);
  none.set_low(1);
  none.set_high(1);
  return none;
}

double WeightedGain(const std::vector<Entry>& entries) {
  double before = 0;
  double after = 0;
  for (const Entry& entry : entries) {
    before += entry.item.weight;
    after += entry.item.weight / GainOf(entry.answer).ratio();
  }
  return after > 0 ? before / after : 1;
}

// A knob's share is the epsilon squared of a one-way analysis of variance. Unlike R squared, that
// does not favour a knob for having many values.
std::vector<Knob> KnobsOf(const std::vector<v1::Trial>& trials) {
  // A knob that explains less than this would be a bar too short to see.
  constexpr double kLeastShare = 0.02;
  // With fewer trials than this beyond a knob's number of values, chance alone often gives a large
  // share.
  constexpr double kLeastFreedom = 12;
  Groups groups;
  Moments all;
  for (const v1::Trial& trial : trials) {
    if (trial.stage() != v1::STAGE_SEARCH || !trial.has_time_us()) continue;
    const FieldTexts settings = OperatorOf(trial.tiling()).SettingsOf(trial.tiling());
    if (settings.empty()) continue;
    all.Add(std::log(trial.time_us()));
    for (const auto& [name, value] : settings) groups[name][value].Add(std::log(trial.time_us()));
  }
  std::vector<Knob> knobs;
  for (const auto& [name, values] : groups) {
    const double freedom = all.count - static_cast<double>(values.size());
    if (freedom < kLeastFreedom || all.Spread() < 1e-9) continue;
    double within = 0;
    for (const auto& [value, moments] : values) within += moments.Spread();
    const double share = 1 - (within / freedom) / (all.Spread() / (all.count - 1));
    if (share >= kLeastShare) knobs.push_back({.name = name, .share = share});
  }
  std::ranges::stable_sort(knobs, std::greater(), &Knob::share);
  return knobs;
}

}  // namespace tiletune::report
