#include "server/measure/statistics.h"

#include <cmath>
#include <random>

#include "server/measure/student_t.h"
#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

using Samples = std::vector<double>;

TEST(StatisticsTest, MedianOfOddAndEvenCounts) {
  EXPECT_EQ(Median(Samples{9, 1, 2}), 2);
  EXPECT_EQ(Median(Samples{9, 1, 2, 3}), 2.5);
}

TEST(StatisticsTest, TheIntervalIsStudentsWhenNothingIsTrimmed) {
  // Log ratios of 0.1, 0.2 and 0.3 have a standard error of 0.1 / sqrt(3).
  const Speedup speedup =
      EstimateSpeedup(Samples{std::exp(0.1), std::exp(0.2), std::exp(0.3)}, Samples{1, 1, 1})
          .value_or(Speedup());
  EXPECT_NEAR(std::log(speedup.ratio), 0.2, 1e-9);
  EXPECT_NEAR(std::log(speedup.high), 0.2 + 4.30265273 * 0.1 / std::sqrt(3.0), 1e-9);
  EXPECT_FALSE(EstimateSpeedup(Samples{2, 2}, Samples{1, 1}).has_value());
}

TEST(StatisticsTest, StudentsQuantileMatchesTheTablesAndDoesNotThrow) {
  EXPECT_NEAR(StudentTQuantile(1, 0.975), 12.706, 1e-3);
  EXPECT_NEAR(StudentTQuantile(9, 0.975), 2.262, 1e-3);
  EXPECT_NEAR(StudentTQuantile(1000000, 0.975), 1.960, 1e-3);
  EXPECT_TRUE(std::isnan(StudentTQuantile(0, 0.975)));
}

TEST(StatisticsTest, DriftAndAnInterruptionDoNotHideAGain) {
  EXPECT_TRUE(Beats(Samples{90, 99, 5000, 117, 126, 135}, Samples{100, 110, 120, 130, 140, 150}));
}

TEST(StatisticsTest, AGainTooSmallToMatterIsNone) {
  EXPECT_FALSE(Beats(Samples(30, 99.5), Samples(30, 100)));
}

TEST(StatisticsTest, NoiseAloneSeldomWinsAndARealGainUsuallyDoes) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> noise(0, 0.1);
  int false_wins = 0;
  int true_wins = 0;
  for (int run = 0; run < 400; ++run) {
    Samples incumbent;
    Samples equal;
    Samples faster;
    for (int round = 0; round < 40; ++round) {
      incumbent.push_back(noise(random));
      equal.push_back(noise(random));
      faster.push_back(0.9 * noise(random));
    }
    false_wins += Beats(equal, incumbent) ? 1 : 0;
    true_wins += Beats(faster, incumbent) ? 1 : 0;
  }
  EXPECT_LE(false_wins, 20);
  EXPECT_GE(true_wins, 380);
}

TEST(ChooseWinnerTest, AHolderStaysUnlessBeaten) {
  const Samples slow(5, 120);
  const Samples usual = {100, 104, 96, 103, 97};
  const Samples lucky = {99, 97, 101, 96, 102};
  const Samples fast(5, 80);
  EXPECT_EQ(ChooseWinner({.baseline = usual, .challenger = lucky}), Side::kBaseline);
  EXPECT_EQ(ChooseWinner({.baseline = usual, .challenger = fast}), Side::kChallenger);
  EXPECT_EQ(ChooseWinner({.baseline = slow, .stored = usual, .challenger = lucky}), Side::kStored);
  EXPECT_EQ(ChooseWinner({.baseline = slow, .stored = usual, .challenger = fast}),
            Side::kChallenger);
  EXPECT_EQ(ChooseWinner({.baseline = usual, .stored = slow}), Side::kBaseline);
  EXPECT_EQ(ChooseWinner({.challenger = slow}), Side::kChallenger);
  EXPECT_EQ(ChooseWinner({}), std::nullopt);
}

}  // namespace
}  // namespace tiletune::test
