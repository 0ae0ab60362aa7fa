#include "server/measure/race.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// An interruption only ever adds time, so a rival whose very best is this much slower is out.
constexpr double kClearLoser = 1.5;

// Standard errors by which a rival must trail the leader to be dropped.
constexpr double kDecisive = 2.2;

// A lead that is known this well cannot hide a difference that matters.
constexpr double kPreciseEnough = 0.003;

constexpr size_t kRoundsToKnowTheNoise = 3;

// A mean in which no value counts as further than `reach` from the median.
double WinsorisedMean(std::span<const double> values, double reach) {
  const double median = Median(values);
  double sum = 0;
  for (const double value : values) sum += std::clamp(value, median - reach, median + reach);
  return sum / static_cast<double>(values.size());
}

// Takes out of the rivals' log times what each round had in common.
void RemoveDrift(std::vector<std::vector<double>>& logs) {
  std::vector<double> medians(logs.size());
  std::ranges::transform(logs, medians.begin(), Median);
  std::vector<double> shifts(logs.size());
  for (size_t round = 0; round < logs.front().size(); ++round) {
    for (size_t i = 0; i < logs.size(); ++i) shifts[i] = logs[i][round] - medians[i];
    const double drift = Median(shifts);
    for (std::vector<double>& own : logs) own[round] -= drift;
  }
}

// From the differences between rivals that ran one after the other, in which drift cancels too.
double NoiseOf(const std::vector<std::span<const double>>& samples) {
  std::vector<double> changes;
  for (size_t i = 1; i < samples.size(); ++i) {
    for (size_t round = 1; round < samples[i].size(); ++round) {
      changes.push_back(std::abs(std::log(samples[i][round] / samples[i - 1][round] /
                                          (samples[i][round - 1] / samples[i - 1][round - 1]))));
    }
  }
  // Each change holds four samples' noise.
  return changes.empty() ? 0 : kDeviationsInMedianDistance * Median(changes) / 2;
}

}  // namespace

Standings JudgeRace(const std::vector<std::span<const double>>& samples,
                    std::span<const double> screened) {
  const size_t rounds = samples.front().size();
  // The screening counts as one more round.
  std::vector<std::vector<double>> logs;
  for (size_t i = 0; i < samples.size(); ++i) {
    std::vector<double>& own = logs.emplace_back(1, std::log(screened[i]));
    for (const double time : samples[i]) own.push_back(std::log(time));
  }
  RemoveDrift(logs);
  Standings standings = {.order = std::vector<size_t>(samples.size()), .noise = NoiseOf(samples)};
  std::vector<double> scores;
  std::vector<double> bests;
  for (size_t i = 0; i < samples.size(); ++i) {
    bests.push_back(std::min(screened[i], std::ranges::min(samples[i])));
    scores.push_back(rounds < 2 ? std::log(bests.back())
                                : WinsorisedMean(logs[i], 1.5 * standings.noise));
  }
  std::iota(standings.order.begin(), standings.order.end(), 0);
  std::ranges::stable_sort(standings.order, {}, [&](size_t i) { return scores[i]; });

  const size_t leader = standings.order.front();
  const double error = standings.noise * std::sqrt(2.0 / static_cast<double>(rounds));
  const bool knows_noise = rounds >= kRoundsToKnowTheNoise;
  std::erase_if(standings.order, [&](size_t i) {
    return i != leader && (bests[i] > kClearLoser * Median(samples[leader]) ||
                           (knows_noise && scores[i] - scores[leader] > kDecisive * error));
  });
  standings.settled = standings.order.size() == 1 || (knows_noise && error < kPreciseEnough);
  return standings;
}

}  // namespace tiletune
