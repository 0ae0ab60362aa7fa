#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "server/search/forest.h"
#include "server/search/search.h"

namespace tiletune {

// A problem, as the search sees it.
struct SearchShape {
  std::array<float, 4> sizes{};  // The base-2 logarithms of its sizes.
  // Problems with one number have the same types and layouts.
  uint32_t family = 0;
  double default_prior = 1;  // The prior's cost of its default tiling.

  // In doublings of a size. Another family counts as several.
  double DistanceTo(const SearchShape& other) const;
};

// The trials of one job on another problem of the same kernel.
struct Lesson {
  SearchShape shape;
  std::vector<SearchPoint> points;
  std::vector<std::optional<double>> times;  // No time stands for a failure.
};

// Leads the first trials of a search, from what other problems have taught. A forest learns how
// much slower than its problem's best a tiling runs, and where the prior errs in that. The new
// problem's own trials then correct the forest. Like the search, the guide knows no operator and no
// device.
class Guide {
 public:
  // Null if the lessons hold too few trials to learn from. Their points must have as many features
  // as those of the new problem.
  static std::unique_ptr<Guide> Create(const std::vector<std::shared_ptr<const Lesson>>& lessons,
                                       const SearchShape& shape, uint32_t seed);

  Guide(Forest forest, const SearchShape& shape, double nearest);

  // Takes the next point, and returns its expected cost, on the scale of a prior.
  double Add(const SearchPoint& point, bool is_compiled);

  // The most promising untried points, best first; none once the guide has no more to give.
  std::vector<size_t> Next(size_t count);
  void Report(size_t point, std::optional<double> time);

  // Whether the lessons have proved so good a guide that more trials are unlikely to gain 2%.
  bool is_settled() const;

 private:
  struct Point {
    std::vector<float> features;
    std::vector<float> deviations;  // Of each tree's estimate from `expected`.
    float expected = 0;             // The logarithm of the time over the best time.
    int variant = 0;
    bool tried = false;
  };
  struct Trial {
    size_t point;
    float log_time;
  };

  void ChoosePool();
  float Covariance(const Point& a, const Point& b) const;

  Forest forest_;
  SearchShape shape_;
  double nearest_;  // The distance to the nearest lesson.
  std::vector<Point> points_;
  std::vector<bool> compiled_;
  std::vector<size_t> pool_;
  std::vector<float> scales_;  // The inverse of each feature's range in the pool.
  std::vector<Trial> trials_;
  int reported_ = 0, reported_at_last_gain_ = 0;
  float last_gain_ = 0;
};

}  // namespace tiletune
