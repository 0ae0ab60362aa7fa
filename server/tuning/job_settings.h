#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/tuning/experience.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// The budget of a job that is given none. A search this long ends within 2% of one of a minute.
constexpr double kDefaultBudgetSeconds = 2;

// A job that is given no budget has an "open" one, which stretches for a slow problem. This limit
// keeps one such job from holding a device for hours.
constexpr double kLongestOpenBudgetSeconds = 600;

// What a job is to do with one key.
struct JobSettings {
  v1::Query key;
  std::optional<double> budget_seconds;
  double longest_open_budget_seconds = kLongestOpenBudgetSeconds;
  uint32_t seed = 0;
  std::function<void(const v1::Progress&)> on_progress;

  // If present, the job only times this legal tiling against the baseline, and searches nothing.
  std::optional<v1::Tiling> given;

  // The key's stored winner, which stays as it is if the budget leaves no room for a fair playoff.
  std::optional<v1::Answer> stored;
  // The borrowed or covered tiling that lookups get while the key has no stored winner. A disturbed
  // job keeps it.
  std::optional<v1::Tiling> borrowed;
  // Take every sample as quiet, on a host where the signs of other work mislead.
  bool assume_quiet = false;
  // Tilings to try early, whether or not the space lists them as candidates.
  std::vector<v1::Tiling> seeds;
  // The trials of the key's earlier jobs, oldest first. The search goes on from them.
  std::vector<v1::Trial> history;
  // What other problems of the kernel have taught.
  Experience experience;
  // Whether the search may end early, once that experience has proved a good guide.
  bool may_settle = false;
  // If above 0, the search ends after this many candidates, but not before it has tried the seeds.
  int most_candidates = 0;
  // Go on searching after the search has converged.
  bool exhaustive = false;
  // Candidates that need more workspace than this are left out.
  int64_t max_workspace_bytes = INT64_MAX;
};

struct JobResult {
  absl::StatusOr<v1::Answer> answer;
  std::vector<v1::Trial> trials;  // Filled even if the job failed.
  bool is_new_winner = false;     // Whether the answer is to replace the key's stored record.
};

}  // namespace tiletune
