// What follows the search: a race among its best finds, and then a playoff against the default.
#pragma once

#include <vector>

#include "server/tuning/referee.h"

namespace tiletune {

// Samples that a playoff needs at the least: five rounds of two, and a little more.
constexpr double kFewestFinalSamples = 14;

struct RaceResult {
  Contender* winner = nullptr;  // Null if there was no rival, or all failed.
  double noise = 0;             // The relative deviation of one sample; 0 if unknown.
};

// Drops the slowest one by one, so as to end by `stop_by`, and sooner whoever clearly trails.
absl::StatusOr<RaceResult> HoldRace(Referee& referee, std::vector<Contender*> rivals,
                                    double stop_by);

// Fresh rounds, as many as this much noise calls for and the budget allows. Their number does not
// depend on their results, so the interval of a gain holds.
absl::Status HoldPlayoff(Referee& referee, const std::vector<Contender*>& field, double noise);

// `heuristic` is null if the default did not take part.
v1::Answer MeasuredAnswer(const Space& space, const v1::Query& key, const Contender& winner,
                          const Contender* heuristic);

}  // namespace tiletune
