#include "server/tuning/resident_driver.h"

#include <set>

#include "ops/key.h"
#include "ops/problem.h"
#include "tests/support/expect.h"
#include "tests/support/fake_device.h"
#include "tests/support/noisy_runs.h"

namespace tiletune::test {
namespace {

class ResidentDriverTest : public testing::Test {
 protected:
  ResidentDriverTest() {
    *settings_.key.mutable_problem() =
        Must(CanonicalProblem(Parse<v1::Problem>("softmax {shape: 8}")));
  }

  FakeSpace MakeSpace() const {
    return {static_cast<int>(device_.times_us.size()), device_.times_us.front()};
  }

  JobResult RunTune() {
    device_.now = 0;
    return RunResident(settings_, MakeSpace(), device_);
  }

  JobResult Measure(int number) {
    settings_.given = NumberedTiling(number);
    return RunTune();
  }

  int Winner() { return NumberOf(Must(RunTune().answer).tiling()); }

  void SetStored(int number) {
    settings_.stored = MakeAnswer(settings_.key, v1::SOURCE_MEASURED, NumberedTiling(number));
  }

  JobSettings settings_;
  FakeDevice device_;
};

TEST_F(ResidentDriverTest, FindsTheFastestAndReportsThePlayoff) {
  device_.times_us = {100, 120, 90, 50, 95};
  const JobResult result = RunTune();
  const v1::Answer answer = Must(result.answer);
  EXPECT_TRUE(result.is_new_winner);
  EXPECT_EQ(NumberOf(answer.tiling()), 3);
  EXPECT_EQ(answer.time_us(), 50);
  EXPECT_EQ(answer.default_time_us(), 100);
  EXPECT_NEAR(answer.gain().ratio(), 2, 1e-9);
  EXPECT_EQ(answer.search().candidates_tried(), 5);
  EXPECT_TRUE(answer.search().converged());
  EXPECT_EQ(result.trials.back().stage(), v1::STAGE_PLAYOFF);
}

TEST(NoisyResidentDriverTest, SeldomClaimsAGainAmongEquals) {
  const NoisyRuns runs(300, 1);
  EXPECT_LE(runs.gains_claimed, 15);
  EXPECT_LE(runs.most_launches, 400);
}

TEST(NoisyResidentDriverTest, FindsATrueGainOfATenth) {
  const NoisyRuns runs(300, 0.9);
  EXPECT_GE(runs.best_found, 270);
  EXPECT_LE(runs.most_launches, 400);
}

TEST_F(ResidentDriverTest, RetuningUnderNoiseKeepsTheStoredWinnerUnlessItIsBeaten) {
  device_.times_us.assign(20, 100);
  device_.noise = device_.drift = 0.1;
  SetStored(7);
  int changes = 0;
  for (int run = 0; run < 100; ++run) changes += Winner() != 7 ? 1 : 0;
  EXPECT_LE(changes, 5);
  device_.times_us[12] = 80;
  EXPECT_EQ(Winner(), 12);
}

TEST_F(ResidentDriverTest, ClearLosersGetOneSample) {
  device_.times_us = {100, 90, 900, 90.5};
  for (const v1::Trial& trial : RunTune().trials) {
    if (NumberOf(trial.tiling()) != 2) continue;
    EXPECT_EQ(trial.stage(), v1::STAGE_SEARCH);
    EXPECT_EQ(trial.samples(), 1);
  }
}

TEST_F(ResidentDriverTest, StopsWhenGainsDryUpUnlessExhaustive) {
  device_.times_us.assign(600, 100);
  settings_.budget_seconds = 100;
  const v1::SearchSummary early = Must(RunTune().answer).search();
  EXPECT_TRUE(early.converged());
  EXPECT_EQ(early.candidates_tried(), 200);
  settings_.exhaustive = true;
  EXPECT_EQ(Must(RunTune().answer).search().candidates_tried(), 600);
}

TEST_F(ResidentDriverTest, ASeedIsTriedEarlyAndRefiningTriesOnlyWhatIsNew) {
  device_.times_us.assign(3000, 20000);
  device_.times_us[2345] = 10000;
  settings_.seeds = {NumberedTiling(2345)};
  const JobResult first = RunTune();
  EXPECT_EQ(NumberOf(first.trials[1].tiling()), 2345);
  EXPECT_FALSE(Must(first.answer).search().converged());

  settings_.seeds.clear();
  settings_.stored = *first.answer;
  settings_.history = first.trials;
  std::set<int> tried;
  for (const v1::Trial& trial : first.trials) tried.insert(NumberOf(trial.tiling()));
  const JobResult second = RunTune();
  EXPECT_EQ(NumberOf(Must(second.answer).tiling()), 2345);
  for (const v1::Trial& trial : second.trials) {
    const int number = NumberOf(trial.tiling());
    EXPECT_EQ(tried.contains(number), number == 0 || number == 2345);
  }
}

TEST_F(ResidentDriverTest, FailuresAreDataAndNeverWin) {
  device_.times_us = {100, 10, 10, 10, 10, 80};
  device_.faults = {{1, {.outcome = v1::OUTCOME_CRASHED}},
                    {2, {.outcome = v1::OUTCOME_TIMED_OUT}},
                    {3, {.outcome = v1::OUTCOME_WRONG_RESULT}},
                    {4, {.outcome = v1::OUTCOME_LAUNCH_FAILED}}};
  const JobResult result = RunTune();
  EXPECT_EQ(NumberOf(Must(result.answer).tiling()), 5);
  EXPECT_EQ(result.answer->search().candidates_failed(), 4);
  for (const v1::Trial& trial : result.trials)
    EXPECT_EQ(trial.has_time_us(), trial.outcome() == v1::OUTCOME_OK);
}

TEST_F(ResidentDriverTest, AChallengerThatFailsItsSecondCheckDoesNotWin) {
  device_.times_us = {100, 10};
  device_.faults = {{1, {.outcome = v1::OUTCOME_WRONG_RESULT, .after_checks = 1}}};
  EXPECT_EQ(Winner(), 0);
}

TEST_F(ResidentDriverTest, ARivalWinsWhenTheDefaultFails) {
  device_.times_us = {100, 300, 200};
  device_.faults = {{0, {.outcome = v1::OUTCOME_CRASHED}}};
  const v1::Answer answer = Must(RunTune().answer);
  EXPECT_EQ(NumberOf(answer.tiling()), 2);
  EXPECT_FALSE(answer.has_default_time_us());
}

TEST_F(ResidentDriverTest, AGivenBudgetIsKeptWhateverTheLaunchTime) {
  settings_.budget_seconds = 2;
  for (const double time_us : {1.0, 1e3, 3e4, 2e5, 1.5e6}) {
    device_.times_us.assign(5000, time_us);
    device_.times_us[2] = 1e9;
    EXPECT_OK(RunTune().answer);
    EXPECT_LE(device_.now, 2) << time_us;
  }
}

TEST_F(ResidentDriverTest, ABudgetTooShortForOneLaunchIsARefusal) {
  settings_.budget_seconds = 2;
  device_.times_us = {1e7, 1e7};
  EXPECT_THAT(RunTune().answer, FailsWith(absl::StatusCode::kDeadlineExceeded,
                                          "budget of 2 s ended before one launch"));
  EXPECT_LE(device_.now, 2.25);
  device_.setup_seconds = 100;
  EXPECT_THAT(RunTune().answer,
              FailsWith(absl::StatusCode::kDeadlineExceeded, "before the inputs were made"));
  EXPECT_LE(device_.now, 2.25);
}

TEST_F(ResidentDriverTest, AnOpenBudgetStretchesToSomeThirtyLaunches) {
  device_.times_us.assign(100, 1e6);
  device_.times_us[1] = 0.8e6;
  EXPECT_EQ(Winner(), 1);
  EXPECT_NEAR(device_.launches, 30, 4);
}

TEST_F(ResidentDriverTest, TheStoredWinnerStaysUnlessBeaten) {
  device_.times_us = {100, 80, 80.5, 90};
  SetStored(2);
  EXPECT_EQ(Winner(), 2);
  SetStored(3);
  EXPECT_EQ(Winner(), 1);
}

TEST_F(ResidentDriverTest, AHurriedRetuneLeavesTheStoredWinnerAlone) {
  device_.times_us = {1e5, 1e5, 5e4};
  settings_.budget_seconds = 0.15;
  SetStored(2);
  const JobResult result = RunTune();
  EXPECT_FALSE(result.is_new_winner);
  EXPECT_EQ(NumberOf(Must(result.answer).tiling()), 2);
}

TEST_F(ResidentDriverTest, CandidatesOverTheMemoryCapAreLeftOut) {
  device_.times_us = {100, 80, 10};
  settings_.max_workspace_bytes = 1;
  EXPECT_EQ(Winner(), 1);
}

TEST_F(ResidentDriverTest, CancellingKeepsTheTrialsButNoWinner) {
  device_.times_us.assign(5000, 1000);
  device_.cancel_at = 0.5;
  const JobResult result = RunTune();
  EXPECT_TRUE(absl::IsCancelled(result.answer.status()));
  EXPECT_FALSE(result.is_new_winner);
  EXPECT_GT(result.trials.size(), 10);
}

TEST_F(ResidentDriverTest, MeasureTimesAnyTilingAgainstTheDefault) {
  device_.times_us = {100, 400, 10};
  device_.faults = {{2, {.outcome = v1::OUTCOME_WRONG_RESULT}}};
  const JobResult slow = Measure(1);
  EXPECT_FALSE(slow.is_new_winner);
  EXPECT_EQ(Must(slow.answer).time_us(), 400);
  EXPECT_NEAR(slow.answer->gain().ratio(), 0.25, 1e-9);
  EXPECT_EQ(Must(Measure(0).answer).default_time_us(), 100);
  EXPECT_THAT(Measure(2).answer, FailsWith(absl::StatusCode::kAborted, "wrong_result"));
}

// Tiling 1 is like a one-core tiling: slow on a quiet device, and untouched by other work.
class BusyDeviceTest : public ResidentDriverTest {
 protected:
  BusyDeviceTest() {
    device_.times_us.assign(30, 1000);
    device_.times_us[1] = 1800;
    device_.times_us[2] = 800;
    device_.busy_slowdowns = {{0, 8}, {1, 1}};
    device_.is_busy = [](double /*now*/) { return true; };
    settings_.budget_seconds = 2;
  }
};

TEST_F(BusyDeviceTest, AJobThatIsNeverQuietKeepsWhatWasServedAndClaimsNothing) {
  const v1::Answer answer = Must(RunTune().answer);
  EXPECT_LE(device_.now, 2);
  EXPECT_EQ(NumberOf(answer.tiling()), 0);
  EXPECT_TRUE(answer.search().device_busy());
  EXPECT_FALSE(answer.search().converged() || answer.has_gain());

  settings_.borrowed = NumberedTiling(5);
  EXPECT_EQ(Winner(), 5);
  SetStored(2);
  const JobResult retune = RunTune();
  EXPECT_FALSE(retune.is_new_winner);
  EXPECT_THAT(Must(retune.answer), SameAs(settings_.stored.value_or(v1::Answer())));
}

TEST_F(BusyDeviceTest, AJobWaitsOutOtherWorkWithinItsBudget) {
  device_.is_busy = [](double now) { return now < 0.5; };
  const v1::Answer answer = Must(RunTune().answer);
  EXPECT_EQ(NumberOf(answer.tiling()), 2);
  EXPECT_NEAR(answer.gain().ratio(), 1.25, 1e-9);
  EXPECT_FALSE(answer.search().device_busy());
}

TEST_F(BusyDeviceTest, WorkThatComesAndGoesNeverGivesAFalseResult) {
  device_.noise = 0.02;
  int found = 0;
  for (int run = 0; run < 200; ++run) {
    const double period = std::uniform_real_distribution(0.02, 2.0)(device_.random);
    const double share = std::uniform_real_distribution(0.1, 0.9)(device_.random);
    device_.is_busy = [=](double now) { return std::fmod(now + run, period) < share * period; };
    const v1::Answer answer = Must(RunTune().answer);
    ASSERT_NE(NumberOf(answer.tiling()), 1) << run;
    const double truth = 1000 / device_.times_us[NumberOf(answer.tiling())];
    EXPECT_NEAR(answer.has_gain() ? answer.gain().ratio() : 1, truth, 0.05) << run;
    found += NumberOf(answer.tiling()) == 2 ? 1 : 0;
  }
  EXPECT_GT(found, 120);
}

TEST_F(BusyDeviceTest, WorkThatLeavesNoSignShowsInTheBaseline) {
  device_.shows_signs = false;
  device_.is_busy = [](double now) { return now > 0.1; };
  const v1::Answer answer = Must(RunTune().answer);
  EXPECT_EQ(NumberOf(answer.tiling()), 0);
  EXPECT_TRUE(answer.search().device_busy());
}

TEST_F(BusyDeviceTest, AnErraticDeviceIsBusyUnlessQuietIsAssumed) {
  device_.is_busy = [](double /*now*/) { return false; };
  device_.noise = 0.4;
  EXPECT_TRUE(Must(RunTune().answer).search().device_busy());
  settings_.assume_quiet = true;
  EXPECT_FALSE(Must(RunTune().answer).search().device_busy());
}

TEST_F(ResidentDriverTest, EvenAHurriedQuietJobReplacesAProvisionalRecord) {
  device_.times_us = {1e5, 1e5, 5e4};
  settings_.budget_seconds = 0.15;
  settings_.stored = Parse<v1::Answer>("tiling {softmax {tile_a: 1}} search {device_busy: true}");
  EXPECT_FALSE(Must(RunTune().answer).search().device_busy());
}

TEST_F(BusyDeviceTest, AMeasurementClaimsNoGain) {
  const v1::Answer answer = Must(Measure(1).answer);
  EXPECT_TRUE(answer.search().device_busy());
  EXPECT_FALSE(answer.has_gain());
}

}  // namespace
}  // namespace tiletune::test
