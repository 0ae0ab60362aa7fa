// Judgements about timing samples. Nothing here reads a clock.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace tiletune {

// Fewer rounds give no usable interval.
constexpr int kFewestRounds = 3;

// For normal noise, the standard deviation is this many median distances from the middle.
constexpr double kDeviationsInMedianDistance = 1.4826;

// Of at least one sample.
double Median(std::span<const double> samples);

// Their relative standard deviation, which outliers do not move.
double Scatter(std::span<const double> samples);

// How many times faster one tiling is than another, with a 95% confidence interval.
struct Speedup {
  double ratio = 1;
  double low = 1;
  double high = 1;
  int rounds = 0;
};

// Sample i of both comes from round i, so drift cancels in their ratio. The highest and lowest
// fifth of the ratios are trimmed, so an interruption does not count. Nothing below kFewestRounds.
std::optional<Speedup> EstimateSpeedup(std::span<const double> baseline,
                                       std::span<const double> rival);

// Whether the rival is faster by more than the noise, and by enough to matter.
bool Beats(std::span<const double> rival, std::span<const double> holder);

// The samples of a playoff. Those of a tiling that is absent or failed are empty.
struct Playoff {
  std::vector<double> heuristic;   // The default.
  std::vector<double> incumbent;   // The winner stored before.
  std::vector<double> challenger;  // The best that the search found.
};

enum class Entrant { kHeuristic, kIncumbent, kChallenger };

// The incumbent holds unless the default beats it, and the default holds otherwise. The challenger
// must beat both. Nothing if all three are empty.
std::optional<Entrant> ChooseWinner(const Playoff& playoff);

}  // namespace tiletune
