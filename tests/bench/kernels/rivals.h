#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/bench/kernels/contest.h"

namespace tiletune::bench {

// A library to compare with. Rivals are loaded at run time, because they read their settings from
// the environment as they load.
class Rival {
 public:
  virtual ~Rival() = default;

  virtual std::string Version() const = 0;

  // An entrant for each way in which the library computes a canonical problem on tiletune's
  // layouts. The list is empty if the library cannot compute the problem.
  virtual std::vector<Entrant> EntrantsFor(const v1::Problem& problem) const = 0;
};

absl::StatusOr<std::unique_ptr<Rival>> LoadOneDnn(int threads);
absl::StatusOr<std::unique_ptr<Rival>> LoadOpenBlas(int threads);

}  // namespace tiletune::bench
