#pragma once

#include <cstddef>
#include <limits>
#include <optional>

#include "server/tuning/job_settings.h"

namespace tiletune {

// How a job shares out its time. A sample costs a resident worker under a millisecond, and a stock
// operator the start of a process, so each driver gives the engine its own figures. The defaults
// are those of a resident worker.
struct Pace {
  // An open budget starts at this many seconds.
  double open_budget_seconds = kDefaultBudgetSeconds;
  // The search of a job with an open budget ends after this many candidates. Where variants are
  // compiled on demand, it counts the variants instead.
  int most_candidates_in_open_budget = std::numeric_limits<int>::max();
  // Whether an open budget is charged only for launches that pass, and not for compiling, failures
  // or new workers. A given budget pays for all, so one candidate then gets only a share of it.
  bool charges_only_launches = false;
  // If above 0, variants are compiled as the search needs them, this many at once.
  int compiled_at_once = 0;

  // A kernel at least this slow needs no warm-up, so its checked launch also serves as a sample.
  double slow_kernel_us = 5000;

  // If set, the watchdog of every launch, in place of one that follows from the prior.
  std::optional<double> fixed_watchdog_seconds;

  // The search leaves time for at least this many samples: a playoff of five rounds of two tilings,
  // and a little more.
  double fewest_final_samples = 14;
  // The search leaves time for at most this many samples, since the race and the playoff cannot
  // make good use of more.
  double most_final_samples = 1200;
  // The search also leaves time for this many checked launches: one for each side of the playoff.
  double final_checks = 3;
  // However slow the kernel, the race and the playoff get at most this share of the budget.
  double largest_final_share = 0.65;

  // The most tilings in the race. Those that screened slower are very unlikely to win.
  size_t largest_race = 32;
  // A race ends after this many rounds, since tilings that it has not separated by then are as good
  // as equal.
  int most_race_rounds = 120;
  // Whether a tiling that screened slower than the baseline may still enter the race.
  bool races_slower_than_baseline = true;
  // The race leaves time for at least this many samples of the playoff.
  double fewest_playoff_samples = 14;

  // A playoff has as many rounds as the noise calls for, between these two bounds.
  int fewest_playoff_rounds = 24;
  int most_playoff_rounds = 120;
  // The most rounds of a playoff that has only one tiling, and so only has to find its time.
  int most_rounds_alone = 120;
};

}  // namespace tiletune
