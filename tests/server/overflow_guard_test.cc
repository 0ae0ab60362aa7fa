// Searches over spaces of which much does not fit the chip's buffers.
#include "server/tuning/overflow_guard.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "absl/strings/str_format.h"
#include "ops/problem.h"
#include "server/tuning/resident_driver.h"
#include "tests/support/expect.h"
#include "tests/support/fake_device.h"

namespace tiletune::test {
namespace {

struct TileKnobs {
  double m, n, k, stages, doubling, warps;
};
using Need = std::function<double(const TileKnobs&)>;

std::vector<TileKnobs> TileGrid() {
  std::vector<TileKnobs> grid;
  for (const double m : {16, 32, 64, 128, 256})
    for (const double n : {16, 32, 64, 128, 256})
      for (const double k : {32, 64, 128, 256})
        for (const double stages : {1, 2, 3})
          for (const double doubling : {0, 1})
            for (const double warps : {4, 8})
              grid.push_back(
                  {.m = m, .n = n, .k = k, .stages = stages, .doubling = doubling, .warps = warps});
  return grid;
}

// Every tiling is a variant of its own, and the first is the default.
class TileSpace final : public Space {
 public:
  double PriorCost(const v1::Tiling& /*tiling*/) const override { return 1; }
  std::vector<double> Features(const v1::Tiling& tiling) const override {
    const TileKnobs& t = grid[NumberOf(tiling)];
    return {t.m, t.n, t.k, t.stages, t.doubling, t.warps};
  }
  int64_t WorkspaceBytes(const v1::Tiling& /*tiling*/) const override { return 0; }
  std::string VariantOf(const v1::Tiling& tiling) const override {
    return std::to_string(NumberOf(tiling));
  }
  std::vector<v1::Tiling> Listed() const override { return listed; }

  std::vector<TileKnobs> grid = TileGrid();
  std::vector<v1::Tiling> listed;

 private:
  void Propose(Breadth /*breadth*/, Visitor visit) const override {
    for (int i = 0; i < grid.size(); ++i) visit(NumberedTiling(i));
  }
  void ProposeAdapted(const v1::Problem& /*from*/, const v1::Tiling& tiling,
                      Visitor visit) const override {
    visit(tiling);
  }
  void Check(const v1::Tiling& /*tiling*/, Violations& /*violations*/) const override {}
};

// A chip on which a larger tile is always faster, so that the best lies at the limit. Each buffer
// has the size at which `fitting_share` of the space fits it.
struct TightChip final : Device {
  TightChip(const std::vector<TileKnobs>& grid, const std::vector<Need>& needs,
            double fitting_share)
      : complaints(grid.size()) {
    for (size_t buffer = 0; buffer < needs.size(); ++buffer) {
      std::vector<double> sorted(grid.size());
      std::ranges::transform(grid, sorted.begin(), needs[buffer]);
      std::ranges::sort(sorted);
      const double size =
          sorted[static_cast<size_t>(fitting_share * static_cast<double>(grid.size()))];
      for (size_t i = 0; i < grid.size(); ++i) {
        if (needs[buffer](grid[i]) <= size) continue;
        complaints[i] = absl::StrFormat(
            "compiling failed: %s overflow, requires %.0f bits while %.0f bits available!",
            buffer == 0 ? "ub" : "cbuf", 16 * needs[buffer](grid[i]), 16 * size);
      }
    }
    for (size_t i = 0; i < grid.size(); ++i) {
      const TileKnobs& t = grid[i];
      times_us.push_back(100 * (1 + 48 / t.m + 64 / t.n + 40 / t.k) * (1 + 0.2 / t.stages) *
                         (1 - 0.15 * t.doubling) * (1 + 0.1 / t.warps));
      if (complaints[i].empty()) best_us = std::min(best_us, times_us.back());
    }
  }

  double Now() const override { return now; }
  absl::Status Prepare(const v1::Query& /*key*/, uint32_t /*seed*/, double /*deadline*/) override {
    return absl::OkStatus();
  }
  absl::StatusOr<LaunchResult> Launch(const LaunchOrder& order) override {
    const int number = NumberOf(order.tiling);
    Compile(number);
    for (const v1::Tiling& tiling : order.ahead) Compile(NumberOf(tiling));
    launched.insert(number);
    now += 1e-3;
    if (!complaints[number].empty())
      return LaunchResult{.outcome = v1::OUTCOME_LAUNCH_FAILED, .detail = complaints[number]};
    return LaunchResult{.time_us = times_us[number], .wall_seconds = 1e-3};
  }
  void Compile(int number) {
    if (std::ranges::count(compiled, number) == 0) compiled.push_back(number);
  }

  // The share of the compiles that overflowed, but for the first `skipped`.
  double Waste(int skipped = 20) const {
    const auto wasted = std::count_if(compiled.begin() + skipped, compiled.end(),
                                      [&](int number) { return !complaints[number].empty(); });
    return static_cast<double>(wasted) / static_cast<double>(compiled.size() - skipped);
  }

  std::vector<std::string> complaints;
  std::vector<double> times_us;
  double best_us = 1e9, now = 0;
  std::vector<int> compiled;
  std::set<int> launched;
};

double ProductNeed(const TileKnobs& t) { return t.m * t.n * t.k; }
double DoubledNeed(const TileKnobs& t) { return t.m * t.n * (1 + t.doubling); }
double OperandsNeed(const TileKnobs& t) { return (t.m + t.n) * t.k * t.stages; }
double MatmulNeed(const TileKnobs& t) {
  return (t.m + t.n) * t.k * (1 + t.doubling) + 2 * t.m * t.n + 512;
}
// Triton-Ascend plans a kernel with two loops so: the second reuses the room of the first.
double PhasedNeed(const TileKnobs& t) { return std::max(5 * t.m * t.k, 3 * t.m * t.n + 32); }
// None of the model's formulas: rows are padded, and one buffer is reused for the larger of two
// tiles.
double PaddedNeed(const TileKnobs& t) {
  return std::max(t.m, t.n) * (t.k + 8) * std::max(t.stages - 1, 1.0) + std::max(t.m, 64.0) * t.n;
}

class OverflowGuardTest : public testing::Test {
 protected:
  OverflowGuardTest() {
    *settings_.key.mutable_problem() =
        Must(CanonicalProblem(Parse<v1::Problem>("softmax {shape: 8}")));
  }

  // At the pace of a Python kernel.
  JobResult Tune(TightChip& chip, int compiled_at_once = 1) {
    return RunResident(settings_, space_, chip,
                       {.open_budget_seconds = 5,
                        .most_candidates_in_open_budget = 100,
                        .charges_only_launches = true,
                        .compiled_at_once = compiled_at_once,
                        .fixed_watchdog_seconds = 10});
  }

  void ExpectThriftySearches(const std::vector<Need>& needs, double fitting_share = 0.5,
                             double most_waste = 0.1, double most_slowdown = 1.02) {
    for (const int compiled_at_once : {1, 4}) {
      for (settings_.seed = 1; settings_.seed <= 2; ++settings_.seed) {
        SCOPED_TRACE(absl::StrFormat("%d at once, seed %d", compiled_at_once, settings_.seed));
        TightChip chip(space_.grid, needs, fitting_share);
        const v1::Answer answer = Must(Tune(chip, compiled_at_once).answer);
        ASSERT_GT(chip.compiled.size(), 40);
        EXPECT_LT(chip.Waste(), most_waste);
        EXPECT_LE(answer.time_us(), most_slowdown * chip.best_us);
      }
    }
  }

  JobSettings settings_;
  TileSpace space_;
};

TEST_F(OverflowGuardTest, LearnsAProduct) { ExpectThriftySearches({ProductNeed}); }
TEST_F(OverflowGuardTest, LearnsADoublingOption) { ExpectThriftySearches({DoubledNeed}); }
TEST_F(OverflowGuardTest, LearnsASumOfProducts) { ExpectThriftySearches({MatmulNeed}); }
TEST_F(OverflowGuardTest, LearnsPhasesThatShareRoom) { ExpectThriftySearches({PhasedNeed}); }
TEST_F(OverflowGuardTest, StillAvoidsMostOverflowsOfANeedOfAnotherForm) {
  ExpectThriftySearches({PaddedNeed}, 0.5, /*most_waste=*/0.2, /*most_slowdown=*/1.25);
}
TEST_F(OverflowGuardTest, LearnsTwoBuffers) {
  ExpectThriftySearches({DoubledNeed, OperandsNeed}, 0.62);
}

TEST_F(OverflowGuardTest, EndsASmallSearchWithoutTheHopeless) {
  std::erase_if(space_.grid,
                [](const TileKnobs& t) { return t.stages > 1 || t.warps > 4 || t.k == 256; });
  ExpectThriftySearches({MatmulNeed});
  TightChip chip(space_.grid, {MatmulNeed}, 0.5);
  EXPECT_TRUE(Must(Tune(chip).answer).search().converged());
}

TEST_F(OverflowGuardTest, AnExhaustiveSearchTriesTheHopelessLast) {
  std::erase_if(space_.grid,
                [](const TileKnobs& t) { return t.stages > 1 || t.warps > 4 || t.doubling > 0; });
  settings_.exhaustive = true;
  TightChip chip(space_.grid, {ProductNeed}, 0.5);
  Must(Tune(chip).answer);
  EXPECT_EQ(chip.launched.size(), space_.grid.size());
  EXPECT_EQ(chip.Waste(80), 1);
}

TEST_F(OverflowGuardTest, ListedTilingsAndTheStoredWinnerAreAlwaysTried) {
  const int last = static_cast<int>(space_.grid.size()) - 1;
  for (int i = 1; i <= 40; ++i) space_.listed.push_back(NumberedTiling(last - i));
  settings_.stored = MakeAnswer(settings_.key, v1::SOURCE_MEASURED, NumberedTiling(last));
  TightChip chip(space_.grid, {ProductNeed}, 0.5);
  EXPECT_LE(Must(Tune(chip).answer).time_us(), 1.02 * chip.best_us);
  for (int i = 0; i <= 40; ++i) EXPECT_TRUE(chip.launched.contains(last - i)) << i;
}

TEST_F(OverflowGuardTest, FindsTheFewThatFitWhenTheDefaultDoesNot) {
  std::ranges::reverse(space_.grid);
  TightChip chip(space_.grid, {MatmulNeed}, 0.02);
  EXPECT_LE(Must(Tune(chip).answer).time_us(), 1.02 * chip.best_us);
}

TEST_F(OverflowGuardTest, ALaterJobLearnsFromTheOverflowsOfAnEarlierOne) {
  TightChip first(space_.grid, {MatmulNeed}, 0.5);
  settings_.history = Tune(first).trials;
  TightChip second(space_.grid, {MatmulNeed}, 0.5);
  Must(Tune(second).answer);
  first.compiled.resize(20);
  second.compiled.resize(20);
  EXPECT_LT(second.Waste(0), first.Waste(0));
  EXPECT_LT(second.Waste(0), 0.25);
}

TEST(OverflowInTest, ReadsBothCompilersAndNothingElse) {
  const Overflow ascend =
      OverflowIn(
          "compiling failed: loc(\"k.py\":3:0): error: cbuf overflow, requires 8388608 bits "
          "while 4194304 bits available! (possible reason: ...)")
          .value_or(Overflow());
  EXPECT_EQ(ascend.buffer, "cbuf");
  EXPECT_EQ(ascend.share, 2);
  const Overflow gpu =
      OverflowIn(
          "OutOfResources: out of resource: shared memory, Required: 294912, Hardware "
          "limit: 232448. Reducing block sizes may help.")
          .value_or(Overflow());
  EXPECT_EQ(gpu.buffer, "shared memory");
  EXPECT_EQ(gpu.share, 294912.0 / 232448);
  for (const char* other :
       {"", "integer overflow", "ub overflow, requires 8 bits while 0 bits available!",
        "ub overflow, requires 8 bits while 16 bits available!"})
    EXPECT_FALSE(OverflowIn(other)) << other;
}

}  // namespace
}  // namespace tiletune::test
