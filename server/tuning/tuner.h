// The two things that a job can do with a device.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/tuning/referee.h"

namespace tiletune {

struct JobResult {
  absl::StatusOr<v1::Answer> answer;
  std::vector<v1::Trial> trials;  // Also when there is no answer.
  bool is_new_winner = false;
};

struct TuneOptions {
  // The stored winner. It stays as it is if the budget leaves no room for a fair playoff.
  std::optional<v1::Answer> incumbent;
  std::vector<v1::Tiling> seeds;   // Tried early, whether or not they are candidates.
  std::vector<v1::Trial> history;  // Of earlier jobs, in order. What they tried is not tried again.
  bool exhaustive = false;
  int64_t max_workspace_bytes = INT64_MAX;
};

// Searches, races the best few, and plays the best of those off against the default.
JobResult Tune(const Assignment& assignment, const TuneOptions& options, const Space& space,
               Device& device);

// Checks one legal tiling, and times it interleaved with the default.
JobResult Measure(const Assignment& assignment, const v1::Tiling& tiling, const Space& space,
                  Device& device);

}  // namespace tiletune
