#pragma once

#include <array>
#include <vector>

#include "base/status_macros.h"
#include "kernels/space.h"
#include "server/measure/statistics.h"
#include "server/tuning/device.h"

namespace tiletune::bench {

// The time of the tiling `first` over that of `second`, from interleaved samples of about 2 ms. The
// device must be prepared for their problem, one launch of which takes about `time_us`. A kernel
// that is compiled needs its `space`.
inline absl::StatusOr<Speedup> Retime(Device& device, const v1::Tiling& first,
                                      const v1::Tiling& second, double time_us,
                                      const Space* space = nullptr) {
  constexpr int kRounds = 60;
  const int launches = static_cast<int>(2000 / time_us) + 1;
  std::array<std::vector<double>, 2> samples;
  for (int turn = 0; turn < 2 * kRounds; ++turn) {
    const int side = (turn + 1) / 2 % 2;
    const v1::Tiling& tiling = side == 0 ? first : second;
    TT_ASSIGN_OR_RETURN(const LaunchResult result,
                        device.Launch({.tiling = tiling,
                                       .variant = space != nullptr ? space->VariantOf(tiling) : "",
                                       .warmups = 1,
                                       .launches = launches,
                                       .watchdog_seconds = 60,
                                       .deadline = device.Now() + 60,
                                       .latest_deadline = device.Now() + 60}));
    if (result.outcome != v1::OUTCOME_OK) return absl::AbortedError(result.detail);
    samples[side].push_back(result.time_us);
  }
  return EstimateSpeedup(samples[0], samples[1]).value_or(Speedup());
}

}  // namespace tiletune::bench
