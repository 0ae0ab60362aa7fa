#pragma once

#include <span>
#include <string>

#include "kernels/cpu/matmul/cost.h"
#include "tests/bench/prior/timings.h"

namespace tiletune::bench {

// Finds the constants whose costs best match the logarithms of the times, starting from the shipped
// constants and held near them. Each key has a free scale factor, because the prior only ever
// compares tilings of one key. The results are rounded as FormatConstants prints them.
// Constants that are declared before the one named `from`, if it is not empty, are held still.
absl::StatusOr<cpu::MatmulCostConstants> FitConstants(std::span<const KeyTimings> keys,
                                                      const std::string& from);

// How well a prior ranks the timed candidates of some keys.
struct PriorScore {
  // Spearman's correlation of cost with time within a key, as a mean over the keys.
  double rank_correlation = 0;
  // The time of the candidate with the least cost over the best time: geometric mean and worst key.
  double first_pick = 1;
  double worst_first_pick = 1;
  // Cost over time, as a geometric mean. It should stay near 1, since the cost sets a watchdog.
  double scale = 1;
};

// Needs at least one key.
PriorScore ScoreConstants(const cpu::MatmulCostConstants& constants,
                          std::span<const KeyTimings> keys);

// C++ to replace the definition of kShippedMatmulConstants in kernels/cpu/matmul/cost.h.
std::string FormatConstants(const cpu::MatmulCostConstants& constants);

}  // namespace tiletune::bench
