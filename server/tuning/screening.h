#pragma once

#include <vector>

#include "server/tuning/series.h"

namespace tiletune {

// The first launches of a tiling: one whose output is checked, and then up to three samples for a
// first estimate of its time.
class Screening final : public Series {
 public:
  // Fills in `contender`. The checked launch is stopped at `stop_by`, and no sample starts that
  // would end later.
  Screening(JobState& job, v1::Stage stage, Contender& contender, double stop_by)
      : job_(job), stage_(stage), contender_(contender), stop_by_(stop_by) {}

  std::optional<LaunchOrder> Ask() override;
  void Tell(const LaunchResult& result) override;
  void CutShort() override { cut_short_ = true; }
  void End() override;

 private:
  bool WantsSample() const;

  JobState& job_;
  v1::Stage stage_;
  Contender& contender_;
  double stop_by_;
  std::optional<LaunchResult> last_;  // Empty until the checked launch has ended.
  std::vector<double> samples_;
  bool cut_short_ = false;
};

}  // namespace tiletune
