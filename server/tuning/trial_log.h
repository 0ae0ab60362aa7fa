#pragma once

#include <cstddef>
#include <vector>

#include "server/tuning/budget.h"
#include "server/tuning/contender.h"
#include "server/tuning/device.h"
#include "server/tuning/job_settings.h"

namespace tiletune {

// A job's trials so far, and the progress that its watchers see.
class TrialLog {
 public:
  TrialLog(const JobSettings& settings, const Budget& budget)
      : settings_(settings), budget_(budget) {}

  // Adds a tiling's trial. The rival has no tiling and so no trials: it only keeps why it failed.
  void Add(v1::Stage stage, Contender& contender, const LaunchResult& result, size_t samples);

  // Brings the progress up to date, and tells the watchers.
  void Report(v1::Stage stage);

  const std::vector<v1::Trial>& trials() const { return trials_; }
  v1::Progress& progress() { return progress_; }
  v1::SearchSummary& summary() { return *progress_.mutable_search(); }

  // "wrong_result: <detail>", from the first trial in which this tiling failed.
  std::string FailureOf(const v1::Tiling& tiling) const;
  // "wrong_result: <detail>", from the latest trial that failed.
  std::string LastFailure() const;

 private:
  const JobSettings& settings_;
  const Budget& budget_;
  v1::Progress progress_;
  std::vector<v1::Trial> trials_;
};

}  // namespace tiletune
