#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace tiletune {

// One candidate, as the search sees it.
struct SearchPoint {
  std::vector<double> features;  // Sizes, counts and flags, as they are.
  double prior = 0;              // Roughly proportional to the time; 0 if nothing is known.
};

// Chooses what to try next: a few points far apart, and then those from which a model of all the
// trials so far expects the most. It knows no operator and no device. The same seed and times give
// the same choices.
class Search {
 public:
  // There is at least one point, and all have as many features.
  Search(const std::vector<SearchPoint>& points, uint32_t seed);
  ~Search();

  // An untried point, if any is left.
  std::optional<size_t> Next();

  // The time of an untried point, which need not have come from Next; or nothing if it failed.
  void Report(size_t point, std::optional<double> time);

  // All was tried, or the later half of a fair number of trials brought no gain.
  bool converged() const;

 private:
  class State;

  std::unique_ptr<State> state_;  // Keeps Eigen out of this header.
};

}  // namespace tiletune
