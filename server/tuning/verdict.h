#pragma once

#include "server/tuning/playoff.h"

namespace tiletune {

// Turns a finished job's playoff into its result, and decides whether that result is provisional.
class Verdict {
 public:
  // What the engine knows beside the playoff.
  struct Search {
    bool has_own_choice = false;
    bool converged = false;
    bool has_finds = false;
    bool stored_is_untried = false;
  };

  Verdict(const JobSettings& settings, const Space& space, JobState& job, const Playoff& playoff)
      : settings_(settings), space_(space), job_(job), playoff_(playoff) {}

  // For a job that timed one given tiling, which is null if it was never launched.
  absl::StatusOr<v1::Answer> ForGiven(const Contender* given);

  // For a job that searched. The result's trials are left empty.
  JobResult ForSearch(const Search& search);

 private:
  bool CanTrust(const Contender& winner) const;
  const Contender* Winner(const Search& search) const;
  JobResult KeepStored() const;
  JobResult Provisional();

  const JobSettings& settings_;
  const Space& space_;
  JobState& job_;
  const Playoff& playoff_;
};

}  // namespace tiletune
