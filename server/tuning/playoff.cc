#include "server/tuning/playoff.h"

#include <algorithm>
#include <cmath>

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

}  // namespace

Rounds::Plan Playoff::Plan(const JobState& job, const Pace& pace, double noise) const {
  const double wanted =
      std::pow(kDeviationsInGain * (noise > 0 ? noise : kAssumedNoise) / kGainToResolve, 2);
  auto rounds = static_cast<int>(
      std::clamp<double>(wanted, pace.fewest_playoff_rounds, pace.most_playoff_rounds));
  if (Field().size() == 1) rounds = std::min(rounds, pace.most_rounds_alone);
  // Checking again gives a fault that shows only now and then a second chance to show.
  return {.stage = v1::STAGE_PLAYOFF,
          .field = Field(),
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
  const std::optional<Speedup> speedup = EstimateSpeedup(baseline->samples, winner.samples);
  if (speedup && baseline != &winner) {
    answer.mutable_gain()->set_ratio(speedup->ratio);
    answer.mutable_gain()->set_low(speedup->low);
    answer.mutable_gain()->set_high(speedup->high);
    answer.mutable_gain()->set_rounds(speedup->rounds);
  }
  return answer;
}

}  // namespace tiletune
