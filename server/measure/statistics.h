// Statistics of timing samples, and the decisions that follow from them. No function in this header
// reads a clock.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace tiletune {

// A speedup needs at least three rounds, because fewer give no usable confidence interval.
constexpr int kFewestRounds = 3;

// The ratio of the standard deviation to the median absolute deviation, for normal noise.
constexpr double kDeviationsInMedianDistance = 1.4826;

// The median of the samples, of which there must be at least one.
double Median(std::span<const double> samples);

// A robust estimate of the samples' relative standard deviation, which outliers do not move.
double Scatter(std::span<const double> samples);

// How many times faster one tiling is than another, with a 95% confidence interval.
struct Speedup {
  double ratio = 1;
  double low = 1;
  double high = 1;
  int rounds = 0;
};

// Estimates how many times faster `challenger` is than `baseline`. Sample i of both tilings comes
// from round i, so drift cancels in each round's ratio. The highest and lowest fifth of the ratios
// are trimmed, so an interruption does not count. Returns nothing for fewer than kFewestRounds
// rounds.
std::optional<Speedup> EstimateSpeedup(std::span<const double> baseline,
                                       std::span<const double> challenger);

// Whether `challenger` is faster than `incumbent` by more than the noise, and by enough to matter.
bool Beats(std::span<const double> challenger, std::span<const double> incumbent);

// The samples of each side of a playoff. A side that is absent or failed has no samples.
struct PlayoffSamples {
  std::vector<double> baseline;    // The samples of the tiling that tuning must beat.
  std::vector<double> stored;      // The samples of the stored winner.
  std::vector<double> challenger;  // The samples of the best candidate that the search found.
};

enum class Side { kBaseline, kStored, kChallenger };

// Decides a playoff. The stored winner holds unless beaten by the baseline. The challenger wins
// only by beating both the baseline and a stored winner that holds. Returns nothing if no side has
// samples.
std::optional<Side> ChooseWinner(const PlayoffSamples& playoff);

}  // namespace tiletune
