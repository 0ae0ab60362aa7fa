#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernels/cpu/trial_data.h"

namespace tiletune::bench {

struct Entrant {
  std::string name;
  std::function<absl::Status(const cpu::Operands&)> launch;
  cpu::TrialData* data = nullptr;
  std::vector<double> samples_us;  // The median launch of each round.
};

// Runs it once, and compares all of its output with the reference.
absl::Status Verify(const Entrant& entrant);

// Interleaved rounds. A turn starts once the threads of the one before have stopped spinning.
absl::Status HoldContest(std::span<Entrant> entrants, int rounds);

}  // namespace tiletune::bench
