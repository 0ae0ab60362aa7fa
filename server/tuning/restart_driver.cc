#include "server/tuning/restart_driver.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "kernels/runner.h"
#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// A visit's first launch also loads the operator's code, so its watchdog is long. The device's own
// timeout ends a hung kernel sooner.
constexpr double kWatchdogSeconds = 60;
// A visit's time is the median of three samples of four launches, which is cheap beside its start.
constexpr int kSamplesInVisit = 3;
constexpr int kLaunchesInSample = 4;
// The engine plans with visits this much longer than those so far, so that the playoff still fits.
constexpr double kVisitMargin = 1.1;

absl::Status BudgetEnded() { return absl::DeadlineExceededError("the budget has ended"); }

}  // namespace

StockJob::StockJob(const JobSettings& settings, const Space& space, const Pace& pace)
    : settings_(settings), space_(space), engine_(settings, space, pace) {}

// Every sample costs the start of a process, so each stage gets as few as can still decide it.
Pace StockJob::PaceFor(const JobSettings& settings) {
  constexpr int kRaced = 3;
  constexpr int kRaceRounds = 2;
  constexpr int kPlayoffRounds = 6;
  const double sides = settings.stored ? 3 : 2;
  return {.open_budget_seconds = settings.longest_open_budget_seconds,
          .most_candidates_in_open_budget = 24,
          .slow_kernel_us = 0,  // A visit both checks and times, however fast the kernel.
          .fixed_watchdog_seconds = kWatchdogSeconds,
          .fewest_final_samples = sides * kFewestRounds,
          .most_final_samples = sides * kPlayoffRounds + kRaced * kRaceRounds,
          .final_checks = 2,
          .largest_final_share = 1,
          .largest_race = kRaced,
          .most_race_rounds = kRaceRounds,
          .races_slower_than_baseline = false,
          .fewest_playoff_samples = sides * kPlayoffRounds,
          .fewest_playoff_rounds = kPlayoffRounds,
          .most_playoff_rounds = kPlayoffRounds,
          .most_rounds_alone = kFewestRounds};
}

bool StockJob::PlanVisit() {
  while (const std::optional<LaunchOrder> order = engine_.Ask(spent_)) {
    if (SecondsLeft() > 0) {
      entry_ = space_.MakeAnswer(settings_.key, v1::SOURCE_CANDIDATE, order->tiling);
      return true;
    }
    engine_.Tell(BudgetEnded(), spent_);
  }
  return false;
}

absl::Status StockJob::VisitAll(std::span<StockJob* const> jobs, RestartableDevice& device) {
  const auto count = static_cast<double>(jobs.size());
  std::vector<v1::Answer> entries;
  double most_left = 0;
  for (StockJob* job : jobs) {
    entries.push_back(job->entry_);
    most_left = std::max(most_left, job->SecondsLeft());
  }
  const double start = device.Now();
  absl::Status started =
      device.Restart(jobs.front()->settings_.key, entries, start + most_left * count);
  if (IsDeviceFault(started)) return started;
  const double share = (device.Now() - start) / count;

  for (StockJob* job : jobs) {
    const double before = device.Now();
    const double left = job->SecondsLeft() - share;
    absl::StatusOr<LaunchResult> result = left <= 0      ? BudgetEnded()
                                          : started.ok() ? job->Visit(device, before + left)
                                                         : started;
    if (IsDeviceFault(result.status())) return result.status();
    job->Tell(std::move(result), share + device.Now() - before);
  }
  return absl::OkStatus();
}

absl::StatusOr<LaunchResult> StockJob::Visit(Device& device, double deadline) const {
  TT_RETURN_IF_ERROR(device.Prepare(settings_.key, settings_.seed, deadline));
  LaunchOrder order = {.tiling = entry_.tiling(),
                       .check = true,
                       .launches = kLaunchesInSample,
                       .watchdog_seconds = kWatchdogSeconds,
                       .deadline = deadline};
  std::vector<double> samples;
  LaunchResult result;
  bool disturbed = false;
  while (result.outcome == v1::OUTCOME_OK && std::ssize(samples) < kSamplesInVisit) {
    TT_ASSIGN_OR_RETURN(result, device.Launch(order));
    if (std::exchange(order.check, false)) continue;
    samples.push_back(result.time_us);
    disturbed = disturbed || result.disturbed;
  }
  if (result.outcome == v1::OUTCOME_TIMED_OUT && device.Now() >= deadline) return BudgetEnded();
  if (result.outcome != v1::OUTCOME_OK) return result;
  result.time_us = Median(samples);
  result.disturbed = disturbed;
  return result;
}

void StockJob::Tell(absl::StatusOr<LaunchResult> result, double seconds) {
  spent_ += seconds;
  if (result.ok()) result->wall_seconds = seconds;
  // The jobs of a group share the cost of each start of the operator, so a job's share grows as the
  // others finish. The next launch is thus expected to cost the greater of the latest and the mean.
  engine_.job().planner.set_least_order_seconds(kVisitMargin *
                                                std::max(seconds, spent_ / ++visits_));
  engine_.Tell(result, spent_);
}

}  // namespace tiletune
