#include "server/measure/race.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// A candidate is dropped at once if even its best time is 1.5 times the leader's median, because an
// interruption only ever adds time. A lower factor saves rounds but risks dropping the winner.
constexpr double kClearLoserFactor = 1.5;

// The number of standard errors by which a candidate must trail the leader to be dropped. A lower
// number ends races sooner, but drops the true winner more often.
constexpr double kErrorsToDrop = 2.2;

// A race is settled once the standard error of a lead is below 0.3%, which cannot hide the 1%
// difference that counts as a gain.
constexpr double kSettledError = 0.003;

// Noise is estimated from the changes between rounds, and fewer than three rounds give too few
// changes to drop a candidate on.
constexpr size_t kRoundsToKnowTheNoise = 3;

// A sample counts as at most 1.5 standard deviations from its candidate's median. A lower limit
// resists interruptions better, but uses less of the information in undisturbed samples.
constexpr double kOutlierDeviations = 1.5;

// A mean in which no value counts as further than `reach` from the median.
double WinsorisedMean(std::span<const double> values, double reach) {
  const double median = Median(values);
  double sum = 0;
  for (const double value : values) sum += std::clamp(value, median - reach, median + reach);
  return sum / static_cast<double>(values.size());
}

// Subtracts from every candidate's log times the shift that all candidates shared in each round.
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

// Estimates one sample's relative noise from how the ratio of two candidates that run back to back
// changes between rounds. Drift cancels in such a ratio.
double NoiseOf(const std::vector<std::span<const double>>& samples) {
  std::vector<double> changes;
  for (size_t i = 1; i < samples.size(); ++i) {
    for (size_t round = 1; round < samples[i].size(); ++round) {
      changes.push_back(std::abs(std::log(samples[i][round] / samples[i - 1][round] /
                                          (samples[i][round - 1] / samples[i - 1][round - 1]))));
    }
  }
  // A change of a ratio combines four samples, so its deviation is twice a single sample's.
  return changes.empty() ? 0 : kDeviationsInMedianDistance * Median(changes) / 2;
}

}  // namespace

Standings JudgeRace(const std::vector<std::span<const double>>& samples,
                    std::span<const double> screened) {
  const size_t rounds = samples.front().size();
  // Each candidate's time from screening counts as one more round.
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
                                : WinsorisedMean(logs[i], kOutlierDeviations * standings.noise));
  }
  std::iota(standings.order.begin(), standings.order.end(), 0);
  std::ranges::stable_sort(standings.order, {}, [&](size_t i) { return scores[i]; });

  const size_t leader = standings.order.front();
  const double error = standings.noise * std::sqrt(2.0 / static_cast<double>(rounds));
  const bool knows_noise = rounds >= kRoundsToKnowTheNoise;
  std::erase_if(standings.order, [&](size_t i) {
    return i != leader && (bests[i] > kClearLoserFactor * Median(samples[leader]) ||
                           (knows_noise && scores[i] - scores[leader] > kErrorsToDrop * error));
  });
  standings.settled = standings.order.size() == 1 || (knows_noise && error < kSettledError);
  return standings;
}

}  // namespace tiletune
