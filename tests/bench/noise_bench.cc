// How often tuning claims a gain that is not there, and finds one that is, under simulated noise.
#include <iostream>

#include "absl/strings/str_format.h"
#include "tests/support/noisy_runs.h"

int main() {
  constexpr int kRuns = 2000;
  const tiletune::test::NoisyRuns equal(kRuns, 1);
  const tiletune::test::NoisyRuns faster(kRuns, 1 / 1.1);
  std::cout << absl::StrFormat(
      "%d runs of at most %d launches\nall equal: a gain is claimed in %.1f%%\n"
      "one is 1.1x as fast: it wins in %.1f%%\n",
      kRuns, std::max(equal.most_launches, faster.most_launches),
      100.0 * equal.gains_claimed / kRuns, 100.0 * faster.best_found / kRuns);
}
