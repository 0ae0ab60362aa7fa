#include "server/tuning/screening.h"

#include <algorithm>

#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// A tiling within this ratio of the best time so far gets three samples in place of one, so that
// one lucky or unlucky sample does not decide its rank.
constexpr double kCloseRatio = 1.1;
constexpr size_t kSamplesWhenClose = 3;

}  // namespace

std::optional<LaunchOrder> Screening::Ask() {
  if (cut_short_) return std::nullopt;
  if (!last_) return job_.planner.CheckOrder(contender_, stop_by_);
  if (last_->outcome != v1::OUTCOME_OK || !WantsSample()) return std::nullopt;
  return job_.planner.SampleOrder(contender_, job_.budget.HardStop());
}

void Screening::Tell(const LaunchResult& result) {
  const bool is_check = !last_;
  last_ = result;
  if (result.outcome != v1::OUTCOME_OK) return;
  if (is_check) {
    job_.budget.Settle(result.wall_seconds);
    contender_.screened_us = contender_.time_us = result.time_us;
    contender_.check_seconds = result.wall_seconds;
    if (job_.planner.IsSlow(result.time_us)) samples_.push_back(result.time_us);
    return;
  }
  contender_.NoteSampleSeconds(result.wall_seconds);
  samples_.push_back(result.time_us);
  contender_.time_us = Median(samples_);
  contender_.screened_us = std::min(contender_.screened_us, result.time_us);
}

void Screening::End() {
  contender_.failed = !last_ || last_->outcome != v1::OUTCOME_OK;
  if (!last_) return;
  last_->time_us = contender_.time_us;
  job_.log.Add(stage_, contender_.tiling, *last_, std::max<size_t>(samples_.size(), 1));
  if (contender_.failed) return;
  job_.planner.NotePassed(contender_);
  v1::Progress& progress = job_.log.progress();
  if (!progress.has_best_time_us() || contender_.time_us < progress.best_time_us()) {
    progress.set_best_time_us(contender_.time_us);
  }
}

bool Screening::WantsSample() const {
  if (!job_.budget.Fits(job_.planner.SampleSeconds(contender_),
                        std::min(stop_by_, job_.budget.seconds()))) {
    return false;
  }
  const v1::Progress& progress = job_.log.progress();
  const bool close =
      !progress.has_best_time_us() || contender_.time_us < kCloseRatio * progress.best_time_us();
  return samples_.empty() ||
         (close && samples_.size() < kSamplesWhenClose && !job_.planner.IsSlow(contender_.time_us));
}

}  // namespace tiletune
