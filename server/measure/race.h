// Picks the fastest of several rivals from interleaved rounds. Nothing here reads a clock.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tiletune {

struct Standings {
  std::vector<size_t> order;  // The rivals that still have a chance, fastest first.
  double noise = 0;           // The relative deviation of one sample.
  bool settled = false;       // More rounds could not matter.
};

// `samples[i]` are rival i's times in the rounds so far, of which all have played as many, and at
// least one. `screened[i]` is the time with which it entered.
Standings JudgeRace(const std::vector<std::span<const double>>& samples,
                    std::span<const double> screened);

}  // namespace tiletune
