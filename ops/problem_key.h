#pragma once

#include <utility>

#include "ops/operator.h"

namespace tiletune {

// A problem in a fixed number of words, which hash and compare without allocating. The problem is
// not made canonical, so two spellings of one problem are two keys.
struct ProblemKey {
  explicit ProblemKey(const v1::Problem& problem) : words(OperatorOf(problem).Pack(problem)) {}

  friend bool operator==(const ProblemKey& a, const ProblemKey& b) = default;

  template <typename State>
  friend State AbslHashValue(State state, const ProblemKey& key) {
    const auto& w = key.words;
    return State::combine(std::move(state), w[0], w[1], w[2], w[3], w[4]);
  }

  PackedProblem words;
};

}  // namespace tiletune
