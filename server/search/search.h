#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace tiletune {

// One candidate, as the search sees it.
struct SearchPoint {
  std::vector<double> features;  // The tiling's sizes, counts and flags, not scaled.
  // A cost roughly proportional to the candidate's time, or 0 if nothing is known. Equal priors say
  // nothing either.
  double prior = 0;
  // Points with one number, from 0, share their compiled code.
  int variant = 0;
};

// Chooses the candidate to try next: first a few candidates that lie far apart, and then those from
// which a model of all trials so far expects the most gain. The search knows no operator and no
// device. Equal seeds and reported times give equal choices.
class Search {
 public:
  // `points` must not be empty, and all points must have the same number of features. Where
  // variants are compiled on demand, `compiled_at_once` at a time, the search prefers the points
  // whose variant has been.
  Search(const std::vector<SearchPoint>& points, uint32_t seed, int compiled_at_once = 0);
  ~Search();

  // Takes more points. `points` starts with all the earlier ones.
  void Extend(const std::vector<SearchPoint>& points);

  // If the variant of `point` is still to be compiled: untried points of further variants to
  // compile at the same time. Those in `planned` go first, and then those that Next is likeliest to
  // choose.
  std::vector<size_t> CompileWith(size_t point, const std::vector<size_t>& planned);

  // Returns the index of an untried point, or nothing once all points have been tried.
  std::optional<size_t> Next();

  // Records the time of an untried point, or no time if the trial failed. The point need not have
  // come from Next.
  void Report(size_t point, std::optional<double> time);

  // The search has converged when every point was tried, or when the search is long enough to judge
  // and the later half of its trials brought no gain.
  bool converged() const;

 private:
  class State;

  std::unique_ptr<State> state_;  // State is opaque so that users need not compile Eigen.
};

}  // namespace tiletune
