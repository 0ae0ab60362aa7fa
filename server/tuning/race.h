#pragma once

#include <optional>

#include "server/tuning/rounds.h"

namespace tiletune {

// Picks the challenger from the search's best finds. They play interleaved rounds, and the slowest
// is dropped at set rounds, or sooner if it clearly trails.
class Race {
 public:
  // The rounds to play so as to end by `stop_by`. Nothing if there is room for only one of the
  // `finds`, which then wins by its screening. This object must outlive the rounds.
  std::optional<Rounds::Plan> Plan(const JobState& job, const Pace& pace, Contenders finds,
                                   double stop_by);

  // Null if there was no tiling to race, or all failed.
  Contender* Winner() const;

  // The relative deviation of one sample; 0 if the race was too short to tell.
  double noise() const { return noise_; }

 private:
  Contenders Judge(const Contenders& racing);

  Contenders finds_;  // The finds, fastest in screening first.
  Contender* leader_ = nullptr;
  double noise_ = 0;
  // Round r has room for this many tilings, divided by r.
  double places_times_rounds_ = 0;
};

}  // namespace tiletune
