#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/space.h"
#include "server/tuning/device.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

constexpr double kDefaultBudgetSeconds = 2;
constexpr double kLongestOpenBudgetSeconds = 600;

// What all jobs on a device have in common.
struct Assignment {
  v1::Query key;
  std::optional<double> budget_seconds;
  uint32_t seed = 0;
  std::function<void(const v1::Progress&)> on_progress;
  double longest_open_budget_seconds = kLongestOpenBudgetSeconds;
};

// A tiling whose output was right.
struct Contender {
  v1::Tiling tiling;
  double screened_us = 0;       // The quickest launch of its screening.
  double time_us = 0;           // The latest estimate.
  double check_seconds = 0;     // The cost of a checked launch.
  double sample_seconds = 0;    // The least that a sample has cost; 0 before the first.
  std::vector<double> samples;  // Of the latest interleaved rounds.
  bool failed = false;          // In those rounds, after all.
};

// Holds a job's launches to its budget, and logs each trial. Times count from its construction.
class Referee {
 public:
  Referee(const Assignment& assignment, const Space& space, Device& device);

  absl::Status Prepare();

  // Checks a tiling and takes a first estimate of its time. Nothing if it failed. The first call
  // settles an open budget, and fails with DEADLINE_EXCEEDED if the budget is too short for it.
  absl::StatusOr<std::optional<Contender>> Screen(const v1::Tiling& tiling, double stop_by);

  // Times the contenders in rounds, in alternating order, while another round fits before
  // `stop_by`. After each round, `judge` is given those that are left and returns those that go
  // on. All who finish have equally many samples, perhaps none.
  using Judge = absl::FunctionRef<std::vector<Contender*>(const std::vector<Contender*>&)>;
  absl::Status Interleave(v1::Stage stage, const std::vector<Contender*>& contenders,
                          int most_rounds, double stop_by, Judge judge);

  // About what one more sample of this contender costs.
  static double SampleSeconds(const Contender& contender);

  double Elapsed() const { return device_.Now() - start_; }
  double budget() const { return budget_; }
  v1::Progress& progress() { return progress_; }
  const std::vector<v1::Trial>& trials() const { return trials_; }

  // Brings the progress up to date, and reports it.
  void Report(v1::Stage stage);

 private:
  // The time by which even a launch under way is stopped.
  double HardStop() const;
  double WatchdogSeconds(const v1::Tiling& tiling) const;
  absl::StatusOr<LaunchResult> Check(const v1::Tiling& tiling, double stop_by);
  absl::StatusOr<LaunchResult> Sample(Contender& contender);
  absl::Status PlayRound(v1::Stage stage, const std::vector<Contender*>& order, bool check);
  void Log(v1::Stage stage, const v1::Tiling& tiling, const LaunchResult& result, size_t samples);
  absl::Status BudgetTooShort(absl::string_view what) const;

  const Assignment& assignment_;
  const Space& space_;
  Device& device_;
  double start_;
  double budget_;
  bool budget_open_;
  std::optional<double> quickest_check_seconds_;
  v1::Progress progress_;
  std::vector<v1::Trial> trials_;
};

}  // namespace tiletune
