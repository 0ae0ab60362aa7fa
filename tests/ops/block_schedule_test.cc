#include "ops/matmul/block_schedule.h"

#include "ops/matmul/shape.h"
#include "ops/problem.h"
#include "tests/support/expect.h"
#include "tests/support/random_cases.h"
#include "tiletune/describe.h"

namespace tiletune::test {
namespace {

TEST(BlockScheduleTest, ItemsCoverEveryProductOnce) {
  RandomCases cases(3);
  for (int i = 0; i < 300; ++i) {
    const v1::Problem problem = cases.Matmul(12);
    const v1::Tiling tiling = cases.LegalTiling(problem, cpu::HostInstructionSet(), 7);
    const MatmulShape shape(problem.matmul());
    const BlockSchedule schedule(shape, tiling.matmul());
    std::vector<int> visits(shape.batch * shape.m * shape.n * shape.k);
    for (int64_t item = 0; item < schedule.items(); ++item) {
      const Block b = schedule.Item(item);
      for (int64_t e = 0; e < b.m * b.n * b.k; ++e) {
        const int64_t row = b.batch_item * shape.m + b.m0 + e / (b.n * b.k);
        ++visits.at((row * shape.n + b.n0 + e / b.k % b.n) * shape.k + b.k0 + e % b.k);
      }
    }
    ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits))
        << Describe(problem) << " with " << Describe(tiling);
  }
}

TEST(BlockScheduleTest, StreamKSplitsOnlyTheLastWaveOfBandedTiles) {
  const MatmulShape shape(
      Must(CanonicalProblem(Parse<v1::Problem>("matmul {m: 3 n: 2 k: 4}"))).matmul());
  const BlockSchedule schedule(
      shape, Parse<v1::MatmulTiling>("used_cores: 4 single_core_m: 1 single_core_n: 1"
                                     " single_core_k: 2 group_m: 2 schedule: SCHEDULE_STREAM_K"));
  std::vector<std::array<int64_t, 4>> items;
  for (int64_t i = 0; i < schedule.items(); ++i) {
    const Block block = schedule.Item(i);
    items.push_back({block.m0, block.n0, block.k0, block.k});
  }
  const std::vector<std::array<int64_t, 4>> expected = {{0, 0, 0, 4}, {1, 0, 0, 4}, {0, 1, 0, 4},
                                                        {1, 1, 0, 4}, {2, 0, 0, 2}, {2, 1, 0, 2},
                                                        {2, 0, 2, 2}, {2, 1, 2, 2}};
  EXPECT_EQ(items, expected);
}

}  // namespace
}  // namespace tiletune::test
