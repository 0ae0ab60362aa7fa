#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "server/search/need_model.h"
#include "server/search/search.h"

namespace tiletune {

// A compiler's complaint that a variant needs more of a buffer than the chip has.
struct Overflow {
  std::string buffer;
  double share = 0;  // The need over the buffer's size.
};

// Finds such a complaint, of Triton-Ascend or of Triton, in the detail of a failed launch.
std::optional<Overflow> OverflowIn(absl::string_view detail);

// Keeps a search from spending its compiles on candidates that do not fit the chip's buffers. It
// does nothing until a candidate has overflowed.
class OverflowGuard {
 public:
  // `points` may grow, and must outlive the guard. If `has_variants`, the points of one variant fit
  // or overflow together.
  OverflowGuard(const std::vector<SearchPoint>& points, bool has_variants, uint32_t seed)
      : points_(points), has_variants_(has_variants), seed_(seed) {}

  // For a compile whose outcome is not known yet.
  void NoteCompile(size_t point) { compiled_.insert(VariantOf(point)); }
  void NoteFit(size_t point);
  // Only a point that `was_chosen`, and not one that had to be tried, can count as waste.
  void NoteOverflow(size_t point, const Overflow& overflow, bool was_chosen);

  // Each point's chance to fit, or 0 if it should not be tried now; empty while nothing has
  // overflowed. Unless the search `gives_up`, the hopeless get their turn when no other is left.
  std::vector<double> Chances(const std::vector<bool>& tried, bool gives_up);

 private:
  size_t VariantOf(size_t point) const { return has_variants_ ? points_[point].variant : point; }
  std::vector<double> PositiveFeatures(size_t point) const;
  void UpdateRisks();

  const std::vector<SearchPoint>& points_;
  bool has_variants_;
  uint32_t seed_;
  std::vector<double> least_features_;
  std::map<std::string, NeedModel> models_;  // By buffer.
  absl::flat_hash_map<size_t, bool> fits_;   // By variant, where that is known.
  absl::flat_hash_set<size_t> compiled_;
  std::vector<size_t> fitting_points_;
  int wasted_ = 0;  // The overflows since the guard's first lessons.
  std::vector<double> risks_;
};

}  // namespace tiletune
