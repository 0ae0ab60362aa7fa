#pragma once

#include <deque>
#include <limits>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/space.h"
#include "server/search/search.h"
#include "server/tuning/contender.h"
#include "server/tuning/job_settings.h"
#include "server/tuning/overflow_guard.h"

namespace tiletune {

// The candidates of one job, and the order in which to try them: the stored winner, the listed
// ones, the seeds, the default and the best of each other algorithm, and then whatever the guide
// and the search pick. Those two leave out what is unlikely to fit the chip's buffers.
class Candidates {
 public:
  // `ranked` is what Space::Candidates gave. The baseline need not be a candidate.
  // `compiled_at_once` is as in Pace.
  Candidates(const JobSettings& settings, const Space& space, std::vector<v1::Tiling> ranked,
             const v1::Tiling& baseline, int compiled_at_once = 0);

  // An untried candidate, or null once the search is over. `baseline` has been screened.
  const v1::Tiling* Next(const Contender& baseline);

  // If the candidate that Next gave needs a compile: others that are worth compiling beside it.
  std::vector<v1::Tiling> CompiledWith(const v1::Tiling& next);

  // Tells the search how a tiling screened. Returns false if the tiling is no candidate.
  bool Report(const Contender& screened);

  // "Stored" here is the tiling that lookups get now: the stored winner, or else a borrowed tiling.
  // Whether the stored winner is a candidate that has not been screened yet.
  bool stored_is_untried() const { return stored_ && !tried_[*stored_]; }
  bool IsStored(const v1::Tiling& tiling) const { return stored_ && IndexOf(tiling) == stored_; }

  bool IsListed(const v1::Tiling& tiling) const;

  size_t size() const { return tilings_.size(); }
  // Those of listed tilings do not count.
  int variants_tried() const { return static_cast<int>(variants_tried_.size()); }
  bool converged() const { return search_->converged(); }

 private:
  std::optional<size_t> IndexOf(const v1::Tiling& tiling) const;
  std::optional<size_t> Add(v1::Tiling tiling);
  std::optional<size_t> AddToOpening(const v1::Tiling& tiling);
  void Tell(size_t index, std::optional<double> time_us, absl::string_view failure);
  void RecallHistory(const Contender& baseline);
  void Learn(const v1::Tiling& default_tiling);
  void MakePoints();
  void AddNeighboursOfBest();
  void UpdateChances();
  std::vector<size_t> GuidedPoints(size_t count, double least_chance);

  const JobSettings& settings_;
  const Space& space_;
  std::vector<v1::Tiling> tilings_;
  absl::flat_hash_map<std::string, size_t> index_of_;
  std::vector<bool> tried_;
  int compiled_at_once_;
  std::vector<SearchPoint> points_;
  OverflowGuard guard_;
  std::vector<double> chances_;  // As OverflowGuard::Chances last gave them.
  absl::flat_hash_map<std::string, int> variant_numbers_;
  std::set<int> variants_tried_;
  double best_us_ = std::numeric_limits<double>::infinity();
  std::optional<size_t> new_best_;  // The best candidate, until its neighbours have been added.
  std::deque<size_t> opening_;      // The candidates to try before the search picks any.
  std::optional<size_t> stored_;
  std::set<size_t> listed_;
  std::unique_ptr<Guide> guide_;  // Null without experience.
  std::unique_ptr<Search> search_;
  int reported_ = 0;
  bool recalled_ = false;
};

}  // namespace tiletune
