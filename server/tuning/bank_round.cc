#include "server/tuning/bank_round.h"

#include <algorithm>
#include <vector>

#include "base/status_macros.h"
#include "kernels/runner.h"
#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// The first launch also loads the operator's code. The device's own timeout ends a hang sooner.
constexpr double kWatchdogSeconds = 60;

constexpr int kSamples = 3;
constexpr int kLaunchesInSample = 4;

absl::StatusOr<LaunchResult> Visit(const BankTurn& turn, Device& device) {
  const Assignment& assignment = turn.search->assignment();
  const double deadline = device.Now() + turn.search->SecondsLeft();
  TT_RETURN_IF_ERROR(device.Prepare(assignment.key, assignment.seed, deadline));
  LaunchOrder order = {.tiling = turn.entry.tiling(),
                       .check = true,
                       .launches = kLaunchesInSample,
                       .watchdog_seconds = kWatchdogSeconds,
                       .deadline = deadline};
  std::vector<double> samples;
  LaunchResult result;
  while (result.outcome == v1::OUTCOME_OK && std::ssize(samples) < kSamples) {
    TT_ASSIGN_OR_RETURN(result, device.Launch(order));
    if (!std::exchange(order.check, false)) samples.push_back(result.time_us);
  }
  if (result.outcome == v1::OUTCOME_TIMED_OUT && device.Now() >= deadline) {
    return absl::DeadlineExceededError("the budget ended during a launch");
  }
  if (result.outcome == v1::OUTCOME_OK) result.time_us = Median(samples);
  return result;
}

}  // namespace

absl::Status PlayBankRound(std::span<const BankTurn> turns, BankDevice& device) {
  const auto count = static_cast<double>(turns.size());
  std::vector<v1::Answer> entries;
  double most_left = 0;
  for (const BankTurn& turn : turns) {
    entries.push_back(turn.entry);
    most_left = std::max(most_left, turn.search->SecondsLeft());
  }
  const double start = device.Now();
  absl::Status started =
      device.Restart(turns.front().search->assignment().key, entries, start + most_left * count);
  if (IsDeviceFault(started)) return started;
  const double share = (device.Now() - start) / count;
  for (const BankTurn& turn : turns) {
    turn.search->Charge(share);
    if (turn.search->SecondsLeft() <= 0) continue;
    const double before = device.Now();
    const absl::StatusOr<LaunchResult> result = started.ok() ? Visit(turn, device) : started;
    turn.search->Charge(device.Now() - before);
    if (IsDeviceFault(result.status())) return result.status();
    if (result.ok()) {
      turn.search->Report(*result);
    } else {
      turn.search->Stop(result.status());
    }
  }
  return absl::OkStatus();
}

}  // namespace tiletune
