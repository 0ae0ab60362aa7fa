#include "server/measure/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/measure/student_t.h"

namespace tiletune {
namespace {

// A speedup must reach 1% to count, because memory placement alone moves a kernel's time by 1% from
// one process to the next.
constexpr double kSmallestGain = 1.01;

// A two-sided 95% interval leaves 2.5% of the distribution above its upper end.
constexpr double kUpperProbability = 0.975;

double Mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

double Median(std::span<const double> samples) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  return std::midpoint(sorted[(sorted.size() - 1) / 2], sorted[sorted.size() / 2]);
}

double Scatter(std::span<const double> samples) {
  const double median = Median(samples);
  std::vector<double> distances(samples.size());
  std::ranges::transform(samples, distances.begin(),
                         [&](double time) { return std::abs(std::log(time / median)); });
  return kDeviationsInMedianDistance * Median(distances);
}

// The speedup's interval is the Tukey-McLaughlin interval for a trimmed mean, computed on the
// logarithms of the ratios.
std::optional<Speedup> EstimateSpeedup(std::span<const double> baseline,
                                       std::span<const double> challenger) {
  const int rounds = static_cast<int>(std::min(baseline.size(), challenger.size()));
  if (rounds < kFewestRounds) return std::nullopt;
  std::vector<double> logs(rounds);
  for (int i = 0; i < rounds; ++i) logs[i] = std::log(baseline[i] / challenger[i]);
  std::ranges::sort(logs);

  const int trimmed = rounds / 5;
  const int kept = rounds - 2 * trimmed;
  const double centre = Mean(std::span(logs).subspan(trimmed, kept));
  const double lowest = logs[trimmed];
  const double highest = logs[trimmed + kept - 1];
  for (double& value : logs) value = std::clamp(value, lowest, highest);
  const double mean = Mean(logs);
  double squares = 0;
  for (const double value : logs) squares += (value - mean) * (value - mean);
  const double margin =
      StudentTQuantile(kept - 1, kUpperProbability) * std::sqrt(squares / (kept * (kept - 1)));
  return Speedup{.ratio = std::exp(centre),
                 .low = std::exp(centre - margin),
                 .high = std::exp(centre + margin),
                 .rounds = rounds};
}

bool Beats(std::span<const double> challenger, std::span<const double> incumbent) {
  const std::optional<Speedup> speedup = EstimateSpeedup(incumbent, challenger);
  return speedup && speedup->low > 1 && speedup->ratio >= kSmallestGain &&
         Median(challenger) < Median(incumbent);
}

std::optional<Side> ChooseWinner(const PlayoffSamples& playoff) {
  const auto& [baseline, stored, challenger] = playoff;
  const bool stored_holds = !stored.empty() && (baseline.empty() || !Beats(baseline, stored));
  if (!challenger.empty() && (baseline.empty() || Beats(challenger, baseline)) &&
      (!stored_holds || Beats(challenger, stored))) {
    return Side::kChallenger;
  }
  if (stored_holds) return Side::kStored;
  if (!baseline.empty()) return Side::kBaseline;
  return std::nullopt;
}

}  // namespace tiletune
