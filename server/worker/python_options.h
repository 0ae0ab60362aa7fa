#pragma once

#include <cstdint>

namespace tiletune {

// How the users' Python kernels are run.
struct PythonOptions {
  double launch_limit_seconds = 10;    // A launch that takes longer counts as hung.
  double compile_limit_seconds = 120;  // The limit of one variant's compile.
  int compile_jobs = 1;                // How many variants are compiled at once, for each device.
  int64_t max_trial_bytes =
      0;  // The most memory of a trial's operands and of what its launch allocates.
};

}  // namespace tiletune
