#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/bench/kernels/contest.h"

namespace tiletune::bench {

// Another library. It is loaded at run time, so that the project builds without it.
class Rival {
 public:
  virtual ~Rival() = default;

  virtual std::string Version() const = 0;

  // Each way in which it computes this canonical problem, on the same layouts; maybe none.
  virtual std::vector<Entrant> EntrantsFor(const v1::Problem& problem) const = 0;
};

absl::StatusOr<std::unique_ptr<Rival>> LoadOneDnn(int threads);
absl::StatusOr<std::unique_ptr<Rival>> LoadOpenBlas(int threads);

}  // namespace tiletune::bench
