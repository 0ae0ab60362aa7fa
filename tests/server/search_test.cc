#include "server/search/search.h"

#include <cmath>
#include <set>

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

// 8,192 points with one narrow optimum, of time 1. Points whose first feature is 1 fail.
struct Landscape {
  // `trust` is the power of the true time that serves as the prior; 0 gives none.
  explicit Landscape(double trust) {
    for (int i = 0; i < 8192; ++i) {
      const int a = i % 8;
      const int b = i / 8 % 8;
      const int c = i / 64 % 8;
      const int d = i / 512 % 8;
      const int flag = i / 4096;
      const double time = std::exp(0.06 * (a + b - 9) * (a + b - 9) + 0.1 * std::abs(c - 2) +
                                   0.05 * std::abs(a - 5) + 0.3 * (1 - flag) + 0.002 * d);
      times.push_back(a == 0 ? std::nullopt : std::optional(time));
      points.push_back({.features = {std::exp2(a), std::exp2(b), std::exp2(c), 1.0 * d, 1.0 * flag},
                        .prior = trust == 0 ? 0 : std::pow(time, trust)});
    }
  }

  std::vector<size_t> Walk(int trials, uint32_t seed) const {
    Search search(points, seed);
    std::vector<size_t> walk;
    for (int i = 0; i < trials; ++i) {
      walk.push_back(search.Next().value_or(0));
      search.Report(walk.back(), times[walk.back()]);
    }
    return walk;
  }

  double BestAfter(int trials, uint32_t seed) const {
    double best = INFINITY;
    for (const size_t point : Walk(trials, seed))
      best = std::min(best, times[point].value_or(best));
    return best;
  }

  std::vector<SearchPoint> points;
  std::vector<std::optional<double>> times;
};

TEST(SearchTest, PrefersWhatIsCompiledAndNeverCompilesAVariantTwice) {
  Landscape landscape(0);
  // The third and fourth features need a compile, and the others do not.
  for (size_t i = 0; i < landscape.points.size(); ++i)
    landscape.points[i].variant = static_cast<int>(i / 64 % 64);
  const auto variants_tried = [&](bool is_told) {
    std::vector<SearchPoint> points = landscape.points;
    for (SearchPoint& point : points) point.variant *= is_told ? 1 : 0;
    Search search(points, 1, 4);
    std::set<int> compiled;
    std::set<int> tried;
    for (int trial = 0; trial < 80; ++trial) {
      const size_t next = search.Next().value_or(0);
      const std::vector<size_t> others = search.CompileWith(next, {});
      EXPECT_EQ(others.size(), compiled.insert(points[next].variant).second && is_told ? 3 : 0);
      for (const size_t other : others) EXPECT_TRUE(compiled.insert(points[other].variant).second);
      tried.insert(landscape.points[next].variant);
      search.Report(next, landscape.times[next]);
    }
    return tried.size();
  };
  EXPECT_LT(variants_tried(true), variants_tried(false));
}

TEST(SearchTest, TriesEachPointOnceWhateverFails) {
  for (const size_t size : {1, 3, 9, 40, 1100}) {
    std::vector<SearchPoint> points(size);
    for (size_t i = 0; i < size; ++i) points[i].features = {static_cast<double>(i % 7) - 3, 5};
    Search search(points, 1);
    std::set<size_t> seen;
    while (const std::optional<size_t> next = search.Next()) {
      ASSERT_TRUE(*next < size && seen.insert(*next).second);
      search.Report(*next, seen.size() < 20 ? std::nullopt : std::optional(5.0));
    }
    EXPECT_EQ(seen.size(), size);
    EXPECT_TRUE(search.converged());
  }
}

TEST(SearchTest, FindsTheOptimumWithAGoodPriorWithNoneAndWithAReversedOne) {
  for (const auto& [trust, trials] : {std::pair(1.0, 1), {0.0, 60}, {-1.0, 70}}) {
    const Landscape landscape(trust);
    for (uint32_t seed = 0; seed < 5; ++seed) {
      EXPECT_LT(landscape.BestAfter(trials, seed), 1.02) << trust << " with seed " << seed;
    }
  }
}

TEST(SearchTest, LearnsToAvoidFailures) {
  const Landscape landscape(0);
  int failures = 0;
  for (uint32_t seed = 0; seed < 4; ++seed) {
    for (const size_t point : landscape.Walk(200, seed)) failures += landscape.times[point] ? 0 : 1;
  }
  EXPECT_LT(failures, 70) << "chance would give 100";
}

TEST(SearchTest, RepeatsForASeedAndDiffersForAnother) {
  const Landscape landscape(0);
  EXPECT_EQ(landscape.Walk(40, 3), landscape.Walk(40, 3));
  EXPECT_NE(landscape.Walk(40, 3), landscape.Walk(40, 4));
}

}  // namespace
}  // namespace tiletune::test
