#pragma once

#include <optional>

#include "server/tuning/budget.h"
#include "server/tuning/disturbance.h"
#include "server/tuning/launch_planner.h"
#include "server/tuning/trial_log.h"

namespace tiletune {

// What all parts of one job share.
struct JobState {
  JobState(const JobSettings& settings, const Space& space, const Pace& pace)
      : budget(settings, pace), planner(settings.key, space, pace), log(settings, budget) {}

  Budget budget;
  LaunchPlanner planner;
  TrialLog log;
  Disturbance disturbance;
  // The baseline, whose times show other work. Null until it is screened, and if the job assumes
  // quiet.
  const Contender* baseline = nullptr;
};

// A run of launches with one purpose: the screening of one tiling, a race or a playoff.
class Series {
 public:
  virtual ~Series() = default;

  // The next launch, or nothing once the series is over.
  virtual std::optional<LaunchOrder> Ask() = 0;
  // The result of the launch that Ask gave. A series throws a disturbed time away, and repeats the
  // launch while it has time.
  virtual void Tell(const LaunchResult& result) = 0;
  // Ends the series early, because the budget ran out before that launch had a result.
  virtual void CutShort() = 0;
  // Logs the series' trials, once Ask has given nothing.
  virtual void End() = 0;
};

}  // namespace tiletune
