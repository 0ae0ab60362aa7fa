#pragma once

#include "server/tuning/series.h"

namespace tiletune {

// Times the baseline again in the middle of a search, and keeps timing it for as long as it is far
// slower than at its best. The search thus waits out other work that the direct signs miss.
class BaselineWatch final : public Series {
 public:
  BaselineWatch(JobState& job, double wait_until) : job_(job), wait_until_(wait_until) {}

  std::optional<LaunchOrder> Ask() override {
    if (over_ || job_.disturbance.IsHopeless() ||
        !job_.budget.Fits(job_.planner.SampleSeconds(*job_.baseline), wait_until_))
      return std::nullopt;
    return job_.planner.SampleOrder(*job_.baseline, job_.budget.HardStop());
  }

  // A baseline that fails here ends the watch, and is judged in the playoff.
  void Tell(const LaunchResult& result) override {
    Disturbance& disturbance = job_.disturbance;
    const bool failed = result.outcome != v1::OUTCOME_OK;
    const bool lost = result.disturbed || (!failed && disturbance.NoteBaseline(result.time_us));
    lost ? disturbance.NoteLost(result.wall_seconds) : disturbance.NoteKept(result.wall_seconds);
    over_ = failed || (!lost && !disturbance.BaselineIsSuspect());
  }

  void CutShort() override { over_ = true; }
  void End() override {}

 private:
  JobState& job_;
  double wait_until_;
  bool over_ = false;
};

}  // namespace tiletune
