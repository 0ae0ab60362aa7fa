#include "server/tuning/screening.h"

#include <algorithm>

#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// A tiling within this ratio of the best time so far gets three samples in place of one, so that
// one lucky or unlucky sample does not decide its rank.
constexpr double kCloseRatio = 1.1;
constexpr size_t kSamplesWhenClose = 3;

// A disturbed launch is repeated this often even where there is no time to wait, since a lone
// interruption is common on any host.
constexpr int kFewestRepeats = 2;

}  // namespace

std::optional<LaunchOrder> Screening::Ask() {
  if (cut_short_) return std::nullopt;
  if (!last_) return job_.planner.CheckOrder(contender_, plan_.stop_by);
  if (last_->outcome != v1::OUTCOME_OK || !WantsSample()) return std::nullopt;
  return job_.planner.SampleOrder(contender_, job_.budget.HardStop());
}

void Screening::Tell(const LaunchResult& result) {
  if (result.disturbed) {
    job_.disturbance.NoteLost(result.wall_seconds);
    ++disturbed_launches_;
    if (result.outcome != v1::OUTCOME_OK && disturbed_launches_ <= kFewestRepeats &&
        job_.budget.Fits(result.wall_seconds, plan_.stop_by))
      return;
  } else {
    job_.disturbance.NoteKept(result.wall_seconds);
  }
  const bool is_check = !last_;
  last_ = result;
  if (result.outcome != v1::OUTCOME_OK) return;
  if (is_check) {
    // A disturbed check has still verified the output, and its time serves to size the samples.
    job_.budget.Settle(result.wall_seconds);
    contender_.screened_us = contender_.time_us = result.time_us;
    contender_.check_seconds = result.wall_seconds;
    contender_.disturbed = result.disturbed;
  } else {
    contender_.NoteSampleSeconds(result.wall_seconds);
    contender_.screened_us = std::min(contender_.screened_us, result.time_us);
  }
  if (result.disturbed) {
    // Other work only ever adds time, so the quickest launch is the best guess so far.
    if (samples_.empty()) contender_.time_us = contender_.screened_us;
  } else if (!is_check || job_.planner.IsSlow(result.time_us)) {
    samples_.push_back(result.time_us);
    contender_.time_us = Median(samples_);
    contender_.disturbed = false;
    if (plan_.is_baseline) job_.disturbance.NoteBaseline(result.time_us);
  }
}

void Screening::End() {
  contender_.failed = !last_ || last_->outcome != v1::OUTCOME_OK;
  if (contender_.failed) contender_.disturbed = last_ ? last_->disturbed : disturbed_launches_ > 0;
  if (!last_) return;
  last_->time_us = contender_.time_us;
  last_->disturbed = contender_.disturbed;
  job_.log.Add(plan_.stage, contender_, *last_, std::max<size_t>(samples_.size(), 1));
  if (contender_.failed || contender_.is_rival) return;
  job_.planner.NotePassed(contender_);
  if (contender_.disturbed) return;
  v1::Progress& progress = job_.log.progress();
  if (!progress.has_best_time_us() || contender_.time_us < progress.best_time_us()) {
    progress.set_best_time_us(contender_.time_us);
  }
}

bool Screening::MayRepeat() const {
  return disturbed_launches_ <= kFewestRepeats ||
         (job_.budget.Fits(job_.planner.SampleSeconds(contender_), plan_.wait_until) &&
          !job_.disturbance.IsHopeless());
}

bool Screening::WantsSample() const {
  if (!MayRepeat()) return false;
  if (!job_.budget.Fits(job_.planner.SampleSeconds(contender_),
                        std::min(plan_.stop_by, job_.budget.seconds()))) {
    return false;
  }
  const v1::Progress& progress = job_.log.progress();
  const bool close =
      !progress.has_best_time_us() || contender_.time_us < kCloseRatio * progress.best_time_us();
  return samples_.empty() ||
         (close && samples_.size() < kSamplesWhenClose && !job_.planner.IsSlow(contender_.time_us));
}

}  // namespace tiletune
