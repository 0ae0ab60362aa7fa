#include "server/search/search.h"

#include <cmath>
#include <set>

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

TEST(SearchTest, StartsAtTheBestPriorAndTriesEachPointOnce) {
  Search search({{.features = {0}, .prior = 3},
                 {.features = {1}, .prior = 1},
                 {.features = {2}, .prior = 2}});
  std::vector<size_t> order;
  while (const std::optional<size_t> next = search.Next()) {
    EXPECT_FALSE(search.converged());
    order.push_back(*next);
    search.Report(*next, order.size() == 1 ? std::nullopt : std::optional(5.0));
  }
  EXPECT_THAT(order, testing::ElementsAre(1, 2, 0));
  EXPECT_TRUE(search.converged());
}

TEST(SearchTest, LeavesARegionWhereThePriorIsWrong) {
  // The prior prefers flag 0, which is really twice as slow.
  std::vector<SearchPoint> points;
  for (int flag = 0; flag < 2; ++flag) {
    for (int size = 0; size < 500; ++size) {
      points.push_back(
          {.features = {1.0 * flag, 1.0 * size}, .prior = (1 + 0.3 * flag) * (1 + size * 1e-4)});
    }
  }
  Search search(points);
  int in_fast_region = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const size_t next = search.Next().value_or(0);
    in_fast_region += next >= 500 ? 1 : 0;
    search.Report(next, next >= 500 ? 10 : 20);
  }
  EXPECT_GE(in_fast_region, 12);
  EXPECT_FALSE(search.converged());
}

}  // namespace
}  // namespace tiletune::test
