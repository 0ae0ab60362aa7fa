// Picks the fastest of several candidates from interleaved rounds of timing. Judging a race reads
// no clock.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tiletune {

struct Standings {
  std::vector<size_t> order;  // The indices of the candidates that can still win, fastest first.
  double noise = 0;           // The relative standard deviation of one sample.
  // A race is settled when more rounds could not change the result by enough to matter.
  bool settled = false;
};

// `samples[i]` holds candidate i's time in each round so far. All candidates must have run the same
// number of rounds, and at least one. `screened[i]` is candidate i's time from screening.
Standings JudgeRace(const std::vector<std::span<const double>>& samples,
                    std::span<const double> screened);

}  // namespace tiletune
