// Drives jobs on a stock operator, which reads its tilings from a file when its process starts. A
// start takes seconds, so a group of jobs shares each one.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "server/tuning/engine.h"

namespace tiletune {

// A job on a stock operator. Each of its launches is a "visit": a new process that checks and times
// one entry. The job's clock counts only its own visits and its share of the processes' starts.
class StockJob {
 public:
  // `settings` and `space` must outlive the job.
  StockJob(const JobSettings& settings, const Space& space, const Pace& pace);
  StockJob(const JobSettings& settings, const Space& space)
      : StockJob(settings, space, PaceFor(settings)) {}

  // The pace at which a stock operator is tuned.
  static Pace PaceFor(const JobSettings& settings);

  // Leaves the job at most this much more time, until the next call.
  void Limit(double seconds) { engine_.job().budget.Limit(seconds); }
  void Stop(const absl::Status& reason) { engine_.Stop(reason); }

  // Chooses the entry of the next visit. False once the job is over.
  bool PlanVisit();

  JobResult Finish() { return engine_.Finish(); }

  // Starts the operator once, with the planned entry of each job in its bank, and makes each job's
  // visit. The jobs' entries must have different ids. The error is a DeviceFault; any other failure
  // ends only the jobs that it concerns.
  static absl::Status VisitAll(std::span<StockJob* const> jobs, RestartableDevice& device);

 private:
  double SecondsLeft() { return engine_.job().budget.left(); }
  absl::StatusOr<LaunchResult> Visit(Device& device, double deadline) const;
  void Tell(absl::StatusOr<LaunchResult> result, double seconds);

  const JobSettings& settings_;
  const Space& space_;
  Engine engine_;
  v1::Answer entry_;  // What the next visit launches.
  double spent_ = 0;
  int visits_ = 0;
};

}  // namespace tiletune
