#pragma once

#include <vector>

#include "server/tuning/series.h"

namespace tiletune {

// The first launches of a tiling: one whose output is checked, and then up to three samples for a
// first estimate of its time.
class Screening final : public Series {
 public:
  struct Plan {
    v1::Stage stage;
    // The checked launch is stopped at this time, and no sample starts that would end later.
    double stop_by = 0;
    // Disturbed launches are repeated until this time, and a couple of times in any case.
    double wait_until = 0;
    bool is_baseline = false;
  };

  // Fills in `contender`.
  Screening(JobState& job, Contender& contender, Plan plan)
      : job_(job), contender_(contender), plan_(plan) {}

  std::optional<LaunchOrder> Ask() override;
  void Tell(const LaunchResult& result) override;
  void CutShort() override { cut_short_ = true; }
  void End() override;

 private:
  bool MayRepeat() const;
  bool WantsSample() const;

  JobState& job_;
  Contender& contender_;
  Plan plan_;
  std::optional<LaunchResult> last_;  // Empty until the checked launch has ended.
  std::vector<double> samples_;       // The times of the quiet samples.
  int disturbed_launches_ = 0;
  bool cut_short_ = false;
};

}  // namespace tiletune
