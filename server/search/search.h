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

// A point with a smaller chance to fit the chip is not compiled before its turn.
inline constexpr double kLeastChanceAhead = 0.93;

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

  // Sets each point's chance to fit the chip, which is 1 beyond the end of the list. A point with
  // no chance is held back.
  void SetChances(std::vector<double> chances);

  // Returns the index of an untried point, or nothing if all are tried or held back.
  std::optional<size_t> Next();

  // Records the time of an untried point, or no time if the trial failed. The point need not have
  // come from Next.
  void Report(size_t point, std::optional<double> time);

  // Counts an untried point as tried, though it says nothing about the times of the points near it.
  void Exclude(size_t point);

  // The search has converged when every point is tried or held back, or when the search is long
  // enough to judge and the later half of its trials brought no gain.
  bool converged() const;

 private:
  class State;

  std::unique_ptr<State> state_;  // State is opaque so that users need not compile Eigen.
};

}  // namespace tiletune
