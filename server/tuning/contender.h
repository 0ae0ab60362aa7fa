#pragma once

#include <string>
#include <vector>

#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// A tiling that a job has launched, and what the job knows of its time.
struct Contender {
  void NoteSampleSeconds(double seconds) {
    if (sample_seconds == 0 || seconds < sample_seconds) sample_seconds = seconds;
  }

  v1::Tiling tiling;
  // The contender is the kernel's rival. Its tiling is then the baseline's, only to plan launches
  // by.
  bool is_rival = false;
  std::string failure;          // Why the contender's last launch failed.
  double screened_us = 0;       // The quickest launch of the tiling's screening.
  double time_us = 0;           // The latest estimate of the tiling's time.
  double check_seconds = 0;     // How long a checked launch of the tiling took.
  double sample_seconds = 0;    // The shortest that a sample has taken; 0 before the first sample.
  std::vector<double> samples;  // One time for each round of the latest race or playoff.
  bool disturbed = false;       // The tiling has no quiet sample, so its times are only guesses.
  bool failed = false;          // Some launch of the tiling crashed, hung or gave wrong output.
};

using Contenders = std::vector<Contender*>;

}  // namespace tiletune
