#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/cpu/trial_data.h"

namespace tiletune::bench {

// One implementation of a problem, to be timed against other implementations.
struct Entrant {
  std::string name;
  std::function<absl::Status(const cpu::Operands&)> launch;
  // The problem whose operands the entrant takes, and the layout of its weights if it has its own.
  v1::Problem problem;
  std::optional<cpu::WeightLayout> weights;
  // Such an entrant does the same work on other values, so its output cannot be verified.
  bool reads_a_unsigned = false;
  std::shared_ptr<cpu::TrialData> data;
  std::vector<double> samples_us;  // The median launch time in each round.
};

// Runs an entrant once, and compares the whole output with the reference.
absl::Status Verify(const Entrant& entrant);

// Times the entrants in interleaved rounds. An entrant's turn starts only once the previous
// entrant's threads have stopped spinning.
absl::Status HoldContest(std::span<Entrant> entrants, int rounds);

}  // namespace tiletune::bench
