#include "server/tuning/budget.h"

#include <utility>

#include "absl/strings/str_format.h"

namespace tiletune {
namespace {

// An open budget stretches to allow this many launches: enough for a short search and a playoff.
constexpr double kLaunchesInOpenBudget = 30;

// A launch that is under way when the budget ends may go on for this long, since stopping it costs
// a new worker.
constexpr double kOverrunSeconds = 0.25;

}  // namespace

Budget::Budget(const JobSettings& settings, const Pace& pace)
    : longest_open_(settings.longest_open_budget_seconds),
      granted_(settings.budget_seconds.value_or(std::min(pace.open_budget_seconds, longest_open_))),
      is_given_(settings.budget_seconds.has_value()),
      open_(!is_given_) {}

double Budget::HardStop() const { return open_ ? longest_open_ : seconds() + kOverrunSeconds; }

void Budget::Settle(double launch_seconds) {
  if (!std::exchange(open_, false)) return;
  granted_ = std::clamp(elapsed_ + kLaunchesInOpenBudget * launch_seconds, granted_, longest_open_);
}

absl::Status Budget::TooShort(absl::string_view what) const {
  return absl::DeadlineExceededError(
      absl::StrFormat("the budget of %g s ended before %s; give this problem a longer budget%s",
                      open_ ? longest_open_ : granted_, what, open_ ? "" : ", or none"));
}

}  // namespace tiletune
