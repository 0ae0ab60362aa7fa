#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "server/tuning/candidates.h"
#include "server/tuning/playoff.h"
#include "server/tuning/race.h"
#include "server/tuning/screening.h"
#include "server/tuning/series.h"

namespace tiletune {

// All the decisions of one job, as ask and tell: a driver asks for the next launch, runs it, and
// tells the engine the result. The engine launches nothing and reads no clock; times and deadlines
// are seconds from the job's start.
//
// A tuning job screens the baseline, searches, races the best finds, and holds a playoff. The
// baseline is the default tiling or, for a stock operator, the operator with no entry in its bank.
// A stock operator may ignore its bank, so its jobs first time a control. A kernel's rival is
// screened before the search, and timed in the playoff.
//
// A launch that other work has disturbed is repeated, and its time is never used to choose a
// tiling.
class Engine {
 public:
  // `settings` and `space` must outlive the engine.
  Engine(const JobSettings& settings, const Space& space, const Pace& pace);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // The next launch, or nothing once the job is over.
  std::optional<LaunchOrder> Ask(double elapsed);

  // The result of the launch that Ask gave. After DEADLINE_EXCEEDED the job ends with what it has
  // found. Any other error ends the job with that error.
  void Tell(const absl::StatusOr<LaunchResult>& result, double elapsed);

  // Ends the job with this error.
  void Stop(const absl::Status& reason) { status_.Update(reason); }

  // Call it once Ask has given nothing.
  JobResult Finish();

  JobState& job() { return job_; }
  const absl::Status& status() const { return status_; }

 private:
  enum class Phase { kBaseline, kControl, kRival, kGiven, kSearch, kRace, kPlayoff };

  absl::Status PlanPhases();
  // Each of these returns the phase's next series, or null if the phase is over.
  std::unique_ptr<Series> Begin(Phase phase);
  std::unique_ptr<Series> BeginControl();
  std::unique_ptr<Series> BeginTrial();
  std::unique_ptr<Series> BeginRace();
  std::unique_ptr<Series> Screen(Contender contender, Screening::Plan plan);
  void Complete(LaunchOrder& order) const;
  bool WatchIsDue() const;
  void MakeBestListedTheBaseline();
  void EndSeries();
  void TakeControl(const Contender& control);
  void TakeScreened(Phase phase, Contender& screened);

  double FinalSampleSeconds() const;
  double SearchEnd() const;

  const JobSettings& settings_;
  const Space& space_;
  Pace pace_;
  JobState job_;
  absl::Status status_;

  bool has_own_choice_ = false;
  v1::Tiling baseline_tiling_;
  std::deque<v1::Tiling> controls_;       // The controls that are still to be tried.
  std::optional<Candidates> candidates_;  // Empty in a job that only times a given tiling.
  std::vector<v1::Tiling> ahead_;         // What to compile beside the candidate being screened.

  std::deque<Phase> phases_;  // The current phase, and those still to come.
  std::unique_ptr<Series> series_;
  bool out_of_time_ = false;
  bool watching_ = false;  // Whether `series_` is a BaselineWatch.
  double watched_at_ = 0;

  std::deque<Contender> contenders_;  // Owns what the pointers below point to.
  const Contender* fastest_ = nullptr;
  Contenders finds_;  // The search's finds, other than the baseline and the stored winner.
  Race race_;
  Playoff playoff_;
};

}  // namespace tiletune
