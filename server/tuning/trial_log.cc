#include "server/tuning/trial_log.h"

#include "absl/strings/str_cat.h"
#include "ops/key.h"
#include "tiletune/words.h"

namespace tiletune {
namespace {

std::string DescribeFailure(const v1::Trial& trial) {
  return absl::StrCat(Word(trial.outcome()), ": ", trial.detail());
}

}  // namespace

void TrialLog::Add(v1::Stage stage, Contender& contender, const LaunchResult& result,
                   size_t samples) {
  if (result.outcome != v1::OUTCOME_OK) contender.failure = result.detail;
  if (contender.is_rival) return;
  v1::Trial& trial = trials_.emplace_back();
  *trial.mutable_tiling() = contender.tiling;
  trial.set_stage(stage);
  trial.set_outcome(result.disturbed ? v1::OUTCOME_DISTURBED : result.outcome);
  trial.set_detail(result.disturbed ? "other work was using the device" : result.detail);
  trial.set_elapsed_seconds(budget_.elapsed());
  if (result.disturbed) return;
  if (result.outcome == v1::OUTCOME_OK) {
    trial.set_time_us(result.time_us);
    trial.set_samples(static_cast<int32_t>(samples));
  } else if (stage != v1::STAGE_CONTROL) {
    summary().set_candidates_failed(summary().candidates_failed() + 1);
  }
}

void TrialLog::Report(v1::Stage stage) {
  progress_.set_stage(stage);
  summary().set_budget_seconds(budget_.granted());
  summary().set_elapsed_seconds(budget_.elapsed());
  if (settings_.on_progress) settings_.on_progress(progress_);
}

std::string TrialLog::FailureOf(const v1::Tiling& tiling) const {
  for (const v1::Trial& trial : trials_) {
    if (!trial.has_time_us() && IdentityOf(trial.tiling()) == IdentityOf(tiling))
      return DescribeFailure(trial);
  }
  return "no launch";
}

std::string TrialLog::LastFailure() const {
  std::string last = "none";
  for (const v1::Trial& trial : trials_) {
    if (!trial.has_time_us()) last = DescribeFailure(trial);
  }
  return last;
}

}  // namespace tiletune
