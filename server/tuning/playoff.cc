#include "server/tuning/playoff.h"

#include <algorithm>
#include <cmath>

#include "base/printable.h"
#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// A playoff aims for enough rounds that a gain of 3% is five standard errors of one side's mean.
constexpr double kGainToResolve = 0.03;
constexpr double kDeviationsInGain = 5;
// The relative deviation of one sample that a playoff plans for, when no race has measured it.
constexpr double kAssumedNoise = 0.04;
// The budget is a hard limit, so a playoff's last round aims to end at this share of it.
constexpr double kUsableBudget = 0.98;

std::vector<double> SamplesOf(const Contender* side) {
  return side == nullptr ? std::vector<double>() : side->samples;
}

std::optional<v1::Gain> GainOver(const Contender& other, const Contender& winner) {
  const std::optional<Speedup> speedup = EstimateSpeedup(other.samples, winner.samples);
  if (!speedup) return std::nullopt;
  v1::Gain gain;
  gain.set_ratio(speedup->ratio);
  gain.set_low(speedup->low);
  gain.set_high(speedup->high);
  gain.set_rounds(speedup->rounds);
  return gain;
}

}  // namespace

Rounds::Plan Playoff::Plan(const JobState& job, const Pace& pace, double noise) const {
  const double wanted =
      std::pow(kDeviationsInGain * (noise > 0 ? noise : kAssumedNoise) / kGainToResolve, 2);
  auto rounds = static_cast<int>(
      std::clamp<double>(wanted, pace.fewest_playoff_rounds, pace.most_playoff_rounds));
  Contenders field = Field();
  if (rival != nullptr && !rival->failed && !field.empty()) field.push_back(rival);
  if (field.size() == 1) rounds = std::min(rounds, pace.most_rounds_alone);
  // Checking again gives a fault that shows only now and then a second chance to show.
  return {.stage = v1::STAGE_PLAYOFF,
          .field = field,
          .most_rounds = rounds,
          .stop_by = kUsableBudget * job.budget.seconds(),
          .checks_first = true,
          .repeats_whole_rounds = true};
}

Contenders Playoff::Field() const {
  Contenders field = {baseline, stored, challenger};
  std::erase_if(field, [](const Contender* side) { return side == nullptr || side->failed; });
  return field;
}

bool Playoff::IsFair() const {
  const Contenders field = Field();
  return !field.empty() && std::ssize(field.front()->samples) >= kFewestRounds;
}

const Contender* Playoff::Winner() const {
  const std::optional<Side> side = ChooseWinner({.baseline = SamplesOf(baseline),
                                                 .stored = SamplesOf(stored),
                                                 .challenger = SamplesOf(challenger)});
  if (side == Side::kStored) return stored;
  if (side == Side::kChallenger) return challenger;
  const Contenders field = Field();
  return field.empty() ? nullptr : field.front();
}

v1::Answer MeasuredAnswer(const Space& space, const v1::Query& key, const Contender& winner,
                          const Contender* baseline) {
  v1::Answer answer = space.MakeAnswer(key, v1::SOURCE_MEASURED, winner.tiling);
  answer.set_time_us(winner.time_us);
  if (baseline == nullptr || baseline->failed) return answer;
  answer.set_default_time_us(baseline->time_us);
  const std::optional<v1::Gain> gain = GainOver(*baseline, winner);
  if (gain && baseline != &winner) *answer.mutable_gain() = *gain;
  return answer;
}

v1::Rival CompareWithRival(const std::string& name, const Contender& rival,
                           const Contender& winner) {
  // A record has a limit of size, and a vendor's error can be long.
  constexpr size_t kLongestFailure = 300;
  v1::Rival result;
  result.set_name(name);
  if (rival.failed || rival.disturbed) {
    result.set_failure(rival.failure.empty() ? "the budget left no quiet time for it"
                                             : Excerpt(rival.failure, kLongestFailure));
    return result;
  }
  result.set_time_us(rival.time_us);
  if (const std::optional<v1::Gain> gain = GainOver(rival, winner)) *result.mutable_gain() = *gain;
  return result;
}

}  // namespace tiletune
