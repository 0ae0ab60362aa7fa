#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tests/bench/prior/timings.h"

namespace tiletune::bench {

// The defaults trade a run of minutes against a fit with over 100 timings for each constant.
struct MeasureOptions {
  int32_t problems = 300;
  int32_t candidates = 32;  // The most that are timed for one problem.
  int32_t seed = 1;         // Chooses the problems and their candidates.
};

// Checks and times a sample of the candidates of random matmuls, on this host's CPU and in this
// process. Each problem's timings go to `report` as soon as they are complete.
absl::Status MeasureRandomMatmuls(const MeasureOptions& options,
                                  absl::FunctionRef<absl::Status(const KeyTimings&)> report);

}  // namespace tiletune::bench
