#include "server/worker/python_device.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "ops/key.h"

namespace tiletune {
namespace {

// An open budget has this many seconds of launches, since a Python kernel's take longer to check.
constexpr double kOpenBudgetSeconds = 5;
// Compiling is not charged to an open budget, so its search is bounded by this many variants.
constexpr int kMostVariants = 100;
// A first launch that took this long may have compiled or loaded code, so it is made again.
constexpr double kSuspectMicroseconds = 1000;
// A launch may take this many times as long as the slowest first launch, within the limit.
constexpr double kFirstLaunchRoom = 3;

}  // namespace

PythonDevice::PythonDevice(const user::Library& library, const v1::Device& description,
                           const PythonOptions& options, std::function<bool()> cancelled)
    : options_(options),
      cancelled_(std::move(cancelled)),
      runs_on_host_(PhysicalIdOf(description) == "cpu"),
      cores_(description.cores()),
      worker_(library.Command(description.id()), cancelled_),
      pool_(library.Command(description.id()), options.compile_jobs - 1,
            options.compile_limit_seconds) {}

absl::Status PythonDevice::Build(const v1::Query& key, const Space& space) {
  pool_.Clear();
  key_ = key;
  space_ = &space;
  slowest_first_launch_ = 0;
  compile_failures_.clear();
  compiled_.clear();
  launched_.clear();
  TT_RETURN_IF_ERROR(worker_.Open(key));
  TT_ASSIGN_OR_RETURN(const v1::Tiling tiling, space.Default());
  compiles_ = !space.VariantOf(tiling).empty();
  const double launch_seconds =
      options_.launch_limit_seconds + (compiles_ ? options_.compile_limit_seconds : 0);
  TT_RETURN_IF_ERROR(worker_.ChooseReference(key, launch_seconds, options_.max_trial_bytes));
  if (!compiles_) return absl::OkStatus();
  // A failure here is met again at the default's launch, where it costs only that candidate.
  worker_.Compile(key, tiling, Now() + options_.compile_limit_seconds).IgnoreError();
  return worker_.Open(key);
}

Pace PythonDevice::JobPace() const {
  Pace pace = {.open_budget_seconds = kOpenBudgetSeconds,
               .charges_only_launches = true,
               .fixed_watchdog_seconds = options_.launch_limit_seconds};
  if (compiles_) {
    pace.most_candidates_in_open_budget = kMostVariants;
    pace.compiled_at_once = options_.compile_jobs;
  }
  return pace;
}

absl::Status PythonDevice::Prepare(const v1::Query& key, uint32_t seed, double deadline) {
  crowd_watch_.reset();
  return worker_.Prepare(key, seed, deadline);
}

absl::StatusOr<LaunchResult> PythonDevice::Launch(const LaunchOrder& asked) {
  if (const auto known = compile_failures_.find(asked.variant); known != compile_failures_.end())
    return known->second;
  LaunchOrder order = asked;
  // A first launch may compile, so the watchdog leaves room for the slowest one that has passed.
  order.watchdog_seconds =
      std::max(order.watchdog_seconds,
               std::min(kFirstLaunchRoom * slowest_first_launch_, options_.launch_limit_seconds));
  if (!worker_.IsRunning()) {
    compiled_.clear();
    launched_.clear();
    crowd_watch_.reset();
    // Starting Python takes seconds, which are no fault of this tiling's.
    const double start = Now();
    const double latest = std::max(order.deadline, order.latest_deadline);
    TT_RETURN_IF_ERROR(worker_.PrepareAgain(latest));
    order.deadline = std::min(std::max(order.deadline, start) + Now() - start, latest);
  }
  if (compiles_ && !compiled_.contains(order.variant)) {
    TT_ASSIGN_OR_RETURN(const std::optional<LaunchResult> failure, Compile(order));
    if (failure) return *failure;
  }
  TT_ASSIGN_OR_RETURN(LaunchResult result, LaunchWatched(order));
  const bool is_first = launched_.insert(IdentityOf(order.tiling)).second;
  if (!is_first || result.outcome != v1::OUTCOME_OK) return result;
  slowest_first_launch_ = std::max(slowest_first_launch_, result.wall_seconds);
  if (result.time_us < kSuspectMicroseconds || Now() + result.wall_seconds > order.deadline)
    return result;
  return LaunchWatched(order);
}

absl::StatusOr<std::optional<LaunchResult>> PythonDevice::Compile(const LaunchOrder& order) {
  crowd_watch_.reset();
  for (const v1::Tiling& tiling : order.ahead) {
    const std::string variant = space_->VariantOf(tiling);
    if (variant != order.variant && !compiled_.contains(variant)) pool_.Add(key_, tiling, variant);
  }
  const auto gives_up = [&] { return cancelled_() || Now() >= order.deadline; };
  const bool is_too_slow = !pool_.Settle(order.variant, gives_up);
  const double limit = Now() + options_.compile_limit_seconds;
  absl::Status status = is_too_slow
                            ? absl::DeadlineExceededError("")
                            : worker_.Compile(key_, order.tiling, std::min(limit, order.deadline));
  if (runs_on_host_) {
    pool_.Drain(gives_up);
    if (gives_up()) pool_.Clear();
  }
  if (status.ok()) {
    compiled_.insert(order.variant);
    return std::nullopt;
  }
  if (absl::IsCancelled(status) || IsDeviceFault(status)) return status;
  if (!absl::IsDeadlineExceeded(status)) {
    return compile_failures_[order.variant] = {
               .outcome = v1::OUTCOME_LAUNCH_FAILED,
               .detail = absl::StrCat("compiling failed: ", status.message())};
  }
  if (!is_too_slow && order.deadline < limit) {
    return LaunchResult{.outcome = v1::OUTCOME_TIMED_OUT,
                        .detail = "compiling was stopped, to keep the budget"};
  }
  return compile_failures_[order.variant] = {
             .outcome = v1::OUTCOME_TIMED_OUT,
             .detail = absl::StrFormat("compiling was stopped after %g s (--compile-timeout)",
                                       options_.compile_limit_seconds)};
}

// Waits for a core are no sign of other work here, since a kernel's knobs may start more threads
// than there are cores.
absl::StatusOr<LaunchResult> PythonDevice::LaunchWatched(const LaunchOrder& order) {
  const pid_t pid = worker_.pid();
  if (runs_on_host_ && !crowd_watch_) crowd_watch_.emplace(cores_, pid);
  TT_ASSIGN_OR_RETURN(LaunchResult result, worker_.Launch(order));
  if (worker_.pid() != pid) crowd_watch_.reset();
  if (result.outcome == v1::OUTCOME_OK && crowd_watch_ && crowd_watch_->IsCrowded())
    result.disturbed = true;
  return result;
}

void PythonDevice::Release() {
  pool_.Clear();
  worker_.Release();
  space_ = nullptr;
}

}  // namespace tiletune
