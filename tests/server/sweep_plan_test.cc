#include "server/jobs/sweep_plan.h"

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

TEST(SweepPlanTest, TheHeaviestGoesFirstAndTimeIsSharedByWeightAboveAFloor) {
  std::vector<SweepPlan::Task> tasks;
  for (const int weight : {1, 6, 0, 3}) {
    tasks.push_back(
        {.key = QueryFor(absl::StrCat("matmul {m: ", weight, "}")), .weight = 1.0 * weight});
  }
  SweepPlan plan(tasks);
  EXPECT_EQ(plan.Take("another target", 104), std::nullopt);
  double left = 104;
  for (const auto& [weight, seconds] : {std::pair(6, 61), {3, 31}, {1, 11}, {0, 1}}) {
    const auto [key, share] = plan.Take("", left).value_or(std::pair(v1::Query(), 0));
    EXPECT_EQ(key.problem().matmul().m(), weight);
    EXPECT_NEAR(share, seconds, 1e-9);
    left -= share;
  }
  EXPECT_EQ(plan.left(), 0);
}

}  // namespace
}  // namespace tiletune::test
