#include "server/tuning/referee.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "ops/problem.h"
#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// An open budget grows to allow this many launches, up to the limit.
constexpr double kLaunchesInOpenBudget = 30;

// A launch that is under way when the budget ends may go on for this long.
constexpr double kOverrunSeconds = 0.25;

// Short kernels are launched back to back for this long, to rise above the timer's noise.
constexpr double kSampleMicroseconds = 300;
constexpr double kMostLaunchesInSample = 2000;

// A kernel this slow needs no warm-up, and its checked launch serves as its first sample.
constexpr double kSlowMicroseconds = 5000;

// A candidate this close to the best gets more samples, so that luck does not decide its rank.
constexpr double kCloseRatio = 1.1;
constexpr size_t kSamplesWhenClose = 3;

int LaunchesPerSample(double time_us) {
  return static_cast<int>(std::clamp(kSampleMicroseconds / time_us, 1.0, kMostLaunchesInSample));
}

int Warmups(double time_us) {
  return time_us >= kSlowMicroseconds ? 0 : 1 + LaunchesPerSample(time_us) / 4;
}

double RoundSeconds(const std::vector<Contender*>& order, bool check) {
  double seconds = 0;
  for (const Contender* contender : order) {
    // A slow kernel's checked launch is its sample.
    if (check) seconds += contender->check_seconds;
    if (!check || contender->time_us < kSlowMicroseconds)
      seconds += Referee::SampleSeconds(*contender);
  }
  return seconds;
}

}  // namespace

Referee::Referee(const Assignment& assignment, const Space& space, Device& device)
    : assignment_(assignment),
      space_(space),
      device_(device),
      start_(device.Now()),
      budget_(assignment.budget_seconds.value_or(
          std::min(kDefaultBudgetSeconds, assignment.longest_open_budget_seconds))),
      budget_open_(!assignment.budget_seconds) {}

absl::Status Referee::Prepare() {
  Report(v1::STAGE_SETUP);
  const absl::Status status =
      device_.Prepare(assignment_.key, assignment_.seed, start_ + HardStop());
  return absl::IsDeadlineExceeded(status) ? BudgetTooShort("the inputs were made") : status;
}

absl::StatusOr<std::optional<Contender>> Referee::Screen(const v1::Tiling& tiling, double stop_by) {
  const bool first = trials_.empty();
  if (first) stop_by = HardStop();
  TT_ASSIGN_OR_RETURN(LaunchResult result, Check(tiling, stop_by));
  v1::SearchSummary& counts = *progress_.mutable_search();
  counts.set_candidates_tried(counts.candidates_tried() + 1);
  if (budget_open_ && result.outcome == v1::OUTCOME_OK) {
    budget_open_ = false;
    budget_ = std::clamp(Elapsed() + kLaunchesInOpenBudget * result.wall_seconds, budget_,
                         assignment_.longest_open_budget_seconds);
  }

  Contender contender = {.tiling = tiling,
                         .screened_us = result.time_us,
                         .time_us = result.time_us,
                         .check_seconds = result.wall_seconds};
  std::vector<double> samples;
  if (result.time_us >= kSlowMicroseconds) samples.push_back(result.time_us);
  const auto wants_more = [&] {
    if (Elapsed() + SampleSeconds(contender) > std::min(stop_by, budget_)) return false;
    const bool close =
        !progress_.has_best_time_us() || contender.time_us < kCloseRatio * progress_.best_time_us();
    return samples.empty() ||
           (close && samples.size() < kSamplesWhenClose && contender.time_us < kSlowMicroseconds);
  };
  while (result.outcome == v1::OUTCOME_OK && wants_more()) {
    TT_ASSIGN_OR_RETURN(result, Sample(contender));
    samples.push_back(result.time_us);
    contender.time_us = Median(samples);
    contender.screened_us = std::min(contender.screened_us, result.time_us);
  }
  result.time_us = contender.time_us;
  Log(v1::STAGE_SEARCH, tiling, result, std::max<size_t>(samples.size(), 1));

  if (result.outcome != v1::OUTCOME_OK) {
    if (first && Elapsed() >= stop_by) return BudgetTooShort("one launch had been checked");
    return std::nullopt;
  }
  quickest_check_seconds_ =
      std::min(quickest_check_seconds_.value_or(contender.check_seconds), contender.check_seconds);
  if (!progress_.has_best_time_us() || contender.time_us < progress_.best_time_us()) {
    progress_.set_best_time_us(contender.time_us);
  }
  return contender;
}

absl::Status Referee::Interleave(v1::Stage stage, const std::vector<Contender*>& contenders,
                                 int most_rounds, double stop_by, Judge judge) {
  std::vector<Contender*> order = contenders;
  for (Contender* contender : order) contender->samples.clear();
  // A fault that shows only now and then gets a second chance to show before a tiling wins.
  bool check = stage == v1::STAGE_PLAYOFF;
  for (int rounds = 0; rounds < most_rounds && !order.empty(); ++rounds) {
    if (Elapsed() + RoundSeconds(order, check) > stop_by) break;
    Report(stage);
    const absl::Status status = PlayRound(stage, order, std::exchange(check, false));
    if (absl::IsDeadlineExceeded(status)) {
      for (Contender* contender : order) contender->samples.resize(rounds);
      break;
    }
    TT_RETURN_IF_ERROR(status);
    std::erase_if(order, [](const Contender* contender) { return contender->failed; });
    if (!order.empty()) order = judge(order);
    std::ranges::reverse(order);
  }
  for (Contender* contender : contenders) {
    if (contender->failed) contender->samples.clear();
    if (contender->samples.empty()) continue;
    contender->time_us = Median(contender->samples);
    Log(stage, contender->tiling, {.time_us = contender->time_us}, contender->samples.size());
  }
  return absl::OkStatus();
}

absl::Status Referee::PlayRound(v1::Stage stage, const std::vector<Contender*>& order, bool check) {
  for (Contender* contender : order) {
    LaunchResult result;
    if (check) {
      TT_ASSIGN_OR_RETURN(result, Check(contender->tiling, HardStop()));
    }
    if (result.outcome == v1::OUTCOME_OK && result.time_us < kSlowMicroseconds) {
      TT_ASSIGN_OR_RETURN(result, Sample(*contender));
    }
    if (result.outcome == v1::OUTCOME_OK) {
      contender->samples.push_back(result.time_us);
    } else if (result.outcome == v1::OUTCOME_TIMED_OUT && Elapsed() >= HardStop()) {
      return absl::DeadlineExceededError("the budget ended during a round");
    } else {
      contender->failed = true;
      Log(stage, contender->tiling, result, 0);
    }
  }
  return absl::OkStatus();
}

double Referee::SampleSeconds(const Contender& contender) {
  constexpr double kRoundTripMicroseconds = 100;
  const int launches = Warmups(contender.time_us) + LaunchesPerSample(contender.time_us);
  // An accelerator also flushes its cache around each launch.
  return std::max((launches * contender.time_us + kRoundTripMicroseconds) * 1e-6,
                  contender.sample_seconds);
}

void Referee::Report(v1::Stage stage) {
  progress_.set_stage(stage);
  progress_.mutable_search()->set_budget_seconds(budget_);
  progress_.mutable_search()->set_elapsed_seconds(Elapsed());
  if (assignment_.on_progress) assignment_.on_progress(progress_);
}

double Referee::HardStop() const {
  return budget_open_ ? assignment_.longest_open_budget_seconds : budget_ + kOverrunSeconds;
}

// Generous while only the prior is known. Later, what is ten times slower than the best is not
// worth waiting for, whether or not it hangs, unless the prior expects that of it.
double Referee::WatchdogSeconds(const v1::Tiling& tiling) const {
  const double expected = space_.PriorCost(tiling) * 1e-6;
  if (!quickest_check_seconds_) return 1 + 100 * expected;
  return 0.25 + 10 * std::max(*quickest_check_seconds_, expected);
}

absl::StatusOr<LaunchResult> Referee::Check(const v1::Tiling& tiling, double stop_by) {
  // Poisoning and verifying take time too, about 10 ns for each byte of the operands at worst.
  const double checking = quickest_check_seconds_
                              ? 0
                              : 1e-8 * static_cast<double>(OperandBytes(assignment_.key.problem()));
  return device_.Launch({.tiling = tiling,
                         .check = true,
                         .watchdog_seconds = WatchdogSeconds(tiling) + checking,
                         .deadline = start_ + stop_by});
}

absl::StatusOr<LaunchResult> Referee::Sample(Contender& contender) {
  TT_ASSIGN_OR_RETURN(LaunchResult result,
                      device_.Launch({.tiling = contender.tiling,
                                      .warmups = Warmups(contender.time_us),
                                      .launches = LaunchesPerSample(contender.time_us),
                                      .watchdog_seconds = WatchdogSeconds(contender.tiling) +
                                                          10 * contender.check_seconds,
                                      .deadline = start_ + HardStop()}));
  if (contender.sample_seconds == 0 || result.wall_seconds < contender.sample_seconds) {
    contender.sample_seconds = result.wall_seconds;
  }
  return result;
}

void Referee::Log(v1::Stage stage, const v1::Tiling& tiling, const LaunchResult& result,
                  size_t samples) {
  v1::Trial& trial = trials_.emplace_back();
  *trial.mutable_tiling() = tiling;
  trial.set_stage(stage);
  trial.set_outcome(result.outcome);
  trial.set_detail(result.detail);
  trial.set_elapsed_seconds(Elapsed());
  if (result.outcome == v1::OUTCOME_OK) {
    trial.set_time_us(result.time_us);
    trial.set_samples(static_cast<int32_t>(samples));
  } else {
    progress_.mutable_search()->set_candidates_failed(progress_.search().candidates_failed() + 1);
  }
}

absl::Status Referee::BudgetTooShort(absl::string_view what) const {
  return absl::DeadlineExceededError(
      absl::StrFormat("the budget of %g s ended before %s; give this problem a longer budget%s",
                      budget_open_ ? assignment_.longest_open_budget_seconds : budget_, what,
                      budget_open_ ? "" : ", or none"));
}

}  // namespace tiletune
