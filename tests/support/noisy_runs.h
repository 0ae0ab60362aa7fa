// Tunes 20 candidates on a simulated device with 10% noise, 5% outliers and 10% drift, in a budget
// of at most 400 launches.
#pragma once

#include "server/tuning/resident_driver.h"
#include "tests/support/fake_device.h"

namespace tiletune::test {

struct NoisyRuns {
  // One candidate, another in each run, takes `best_share` of the others' time.
  NoisyRuns(int runs, double best_share) {
    constexpr int kCandidates = 20;
    constexpr double kTimeUs = 10000;
    JobSettings settings = {.budget_seconds = 4};
    v1::Softmax& softmax = *settings.key.mutable_problem()->mutable_softmax();
    softmax.add_shape(1);
    softmax.add_shape(1);
    FakeDevice device;
    device.noise = device.drift = 0.1;
    device.outliers = 0.05;
    for (int run = 0; run < runs; ++run) {
      const int best = 1 + run % (kCandidates - 1);
      device.times_us.assign(kCandidates, kTimeUs);
      device.times_us[best] *= best_share;
      device.drift_phase = run;
      device.launches = 0;
      settings.seed = run;
      const absl::StatusOr<v1::Answer> answer =
          RunResident(settings, FakeSpace(kCandidates, kTimeUs), device).answer;
      if (answer.ok() && answer->has_gain()) ++gains_claimed;
      if (answer.ok() && NumberOf(answer->tiling()) == best) ++best_found;
      most_launches = std::max(most_launches, device.launches);
    }
  }

  int gains_claimed = 0;
  int best_found = 0;
  int most_launches = 0;
};

}  // namespace tiletune::test
