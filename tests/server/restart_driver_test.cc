#include "server/tuning/restart_driver.h"

#include <functional>
#include <list>
#include <random>

#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "tests/support/ascend_spaces.h"

namespace tiletune::test {
namespace {

// An operator that takes 4 s to start, on a simulated clock.
class SlowStarter final : public RestartableDevice {
 public:
  double Now() const override { return now_; }

  absl::Status Restart(const v1::Query& /*key*/, std::span<const v1::Answer> /*entries*/,
                       double deadline) override {
    ++starts;
    return Spend(4, deadline);
  }

  absl::Status Prepare(const v1::Query& /*key*/, uint32_t /*seed*/, double deadline) override {
    return Spend(0.1, deadline);
  }

  absl::StatusOr<LaunchResult> Launch(const LaunchOrder& order) override {
    return LaunchResult{.time_us = time_of(order.tiling)};
  }

  std::function<double(const v1::Tiling&)> time_of;
  int starts = 0;

 private:
  absl::Status Spend(double seconds, double deadline) {
    now_ = std::min(now_ + seconds, deadline + 1e-3);
    return now_ > deadline ? absl::DeadlineExceededError("") : absl::OkStatus();
  }

  double now_ = 0;
};

class RestartDriverTest : public testing::Test {
 protected:
  static v1::Query Key() {
    v1::Query query = QueryFor("matmul {m: 128 n: 1024 k: 2048 dtype: DTYPE_F16}");
    query.set_kernel(kStockKernel);
    return query;
  }

  // With no entry, the operator takes `slowdown` times the best entry's time.
  void SetTimes(double slowdown) {
    const double best = space_->PriorCost(Must(space_->Default()));
    device_.time_of = [this, best, slowdown](const v1::Tiling& tiling) {
      return (IsNoEntry(tiling) ? slowdown * best : space_->PriorCost(tiling)) *
             std::normal_distribution(1.0, 0.01)(random_);
    };
  }

  std::vector<JobResult> Play(int problems, std::optional<double> budget) {
    settings_.key = space_.key;
    settings_.budget_seconds = budget;
    std::list<StockJob> jobs;
    for (int i = 0; i < problems; ++i) jobs.emplace_back(settings_, *space_.space);
    while (true) {
      std::vector<StockJob*> visiting;
      for (StockJob& job : jobs) {
        if (job.PlanVisit()) visiting.push_back(&job);
      }
      if (visiting.empty()) break;
      EXPECT_OK(StockJob::VisitAll(visiting, device_));
    }
    std::vector<JobResult> results;
    results.reserve(jobs.size());
    for (StockJob& job : jobs) results.push_back(job.Finish());
    return results;
  }

  SpaceFor space_{Key()};
  JobSettings settings_;
  SlowStarter device_;
  std::mt19937 random_{1};
};

TEST_F(RestartDriverTest, ManyProblemsNeedNoMoreStartsThanOne) {
  SetTimes(1.3);
  for (const JobResult& result : Play(8, std::nullopt)) {
    EXPECT_NEAR(Must(result.answer).gain().ratio(), 1.3, 0.05);
  }
  EXPECT_LE(device_.starts, 44);
}

TEST_F(RestartDriverTest, AnOperatorAsSlowAsTheControlIsNotTakenToIgnoreIt) {
  const double slowdown = space_->PriorCost(space_->Control().value_or(v1::Tiling())) /
                          space_->PriorCost(Must(space_->Default()));
  SetTimes(slowdown);
  EXPECT_GT(Must(Play(1, std::nullopt).front().answer).gain().low(), 7);
}

TEST_F(RestartDriverTest, ABudgetIsKeptAndTooShortAOneClaimsNothing) {
  SetTimes(1.3);
  for (const double budget : {3, 6, 20, 60, 100}) {
    const double start = device_.Now();
    const JobResult result = Play(1, budget).front();
    EXPECT_LE(device_.Now() - start, budget + 0.01);
    ASSERT_EQ(result.answer.ok(), budget > 4) << budget;
    if (result.answer.ok()) {
      EXPECT_EQ(result.answer->has_gain(), budget >= 60) << budget;
      EXPECT_FALSE(result.answer->search().entry_ignored());
    }
  }
}

TEST_F(RestartDriverTest, AnOperatorThatIsBetterAloneGetsNoEntry) {
  SetTimes(1.3);
  settings_.stored = Must(Play(1, std::nullopt).front().answer);
  SetTimes(0.9);
  EXPECT_FALSE(Play(1, 20).front().is_new_winner) << "too short to judge the stored entry";
  const JobResult result = Play(1, std::nullopt).front();
  EXPECT_TRUE(result.is_new_winner);
  EXPECT_TRUE(IsNoEntry(Must(result.answer).tiling()));
  EXPECT_FALSE(result.answer->search().entry_ignored());
}

}  // namespace
}  // namespace tiletune::test
