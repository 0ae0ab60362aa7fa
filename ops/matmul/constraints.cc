#include "ops/matmul/constraints.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "ops/matmul/tiling_rules.h"

namespace tiletune {
namespace {

// Copies the ends of `range` that exclude a size from 1 to `largest`.
void KeepRange(const v1::SizeRange& range, int64_t largest,
               v1::SizeRange* (v1::Constraints::*field)(), v1::Constraints& kept) {
  if (LeastOf(range) > 1) (kept.*field)()->set_min(range.min());
  if (GreatestOf(range) < largest) (kept.*field)()->set_max(range.max());
}

absl::Status KeepSchedules(const v1::Constraints& given, v1::Constraints& kept) {
  for (int value = 1; value <= v1::Schedule_MAX; ++value) {
    const auto schedule = static_cast<v1::Schedule>(value);
    if (Allows(given, schedule) && (!given.has_split_k() || given.split_k() == SplitsK(schedule))) {
      kept.add_schedules(schedule);
    }
  }
  if (kept.schedules().empty()) {
    return absl::InvalidArgumentError("constraints.split_k excludes all of constraints.schedules");
  }
  if (kept.schedules_size() == v1::Schedule_MAX) kept.clear_schedules();
  return absl::OkStatus();
}

void CheckRange(const char* name, int64_t size, const v1::SizeRange& range,
                Violations& violations) {
  violations.Require(size >= LeastOf(range), "%s %d is below constraints.%s.min, %d", name, size,
                     name, LeastOf(range));
  violations.Require(size <= GreatestOf(range), "%s %d is above constraints.%s.max, %d", name, size,
                     name, GreatestOf(range));
}

void CheckAlignment(char axis, int64_t size, int64_t extent, int64_t alignment,
                    Violations& violations) {
  violations.Require(alignment == 0 || size >= extent || size % alignment == 0,
                     "single_core_%c %d is no multiple of constraints.align_%c, %d", axis, size,
                     axis, alignment);
}

}  // namespace

absl::Status KeepMatmulConstraints(const v1::Constraints& given, const v1::Matmul& matmul,
                                   v1::Constraints& kept) {
  using C = v1::Constraints;
  KeepRange(given.base_m(), kUnboundedSize, &C::mutable_base_m, kept);
  KeepRange(given.base_n(), kUnboundedSize, &C::mutable_base_n, kept);
  KeepRange(given.base_k(), kUnboundedSize, &C::mutable_base_k, kept);
  KeepRange(given.single_core_m(), matmul.m(), &C::mutable_single_core_m, kept);
  KeepRange(given.single_core_n(), matmul.n(), &C::mutable_single_core_n, kept);
  KeepRange(given.single_core_k(), matmul.k(), &C::mutable_single_core_k, kept);
  TT_RETURN_IF_ERROR(KeepSchedules(given, kept));
  const bool may_split_k =
      Allows(kept, v1::SCHEDULE_SPLIT_K) || Allows(kept, v1::SCHEDULE_STREAM_K);
  if (given.align_m() > 1 && matmul.m() > 1) kept.set_align_m(given.align_m());
  if (given.align_n() > 1 && matmul.n() > 1) kept.set_align_n(given.align_n());
  if (given.align_k() > 1 && matmul.k() > 1 && may_split_k) kept.set_align_k(given.align_k());
  if (given.has_max_l1_bytes()) kept.set_max_l1_bytes(given.max_l1_bytes());
  if (given.has_max_l0c_bytes()) kept.set_max_l0c_bytes(given.max_l0c_bytes());
  if (given.traversal() != v1::TRAVERSAL_UNSPECIFIED) kept.set_traversal(given.traversal());
  return absl::OkStatus();
}

void CheckConstraints(const v1::Constraints& constraints, const MatmulShape& shape,
                      const v1::MatmulTiling& tiling, Violations& violations) {
  CheckCoresAndBuffering(constraints, tiling.used_cores(), tiling.double_buffer(), violations);
  CheckRange("base_m", tiling.base_m(), constraints.base_m(), violations);
  CheckRange("base_n", tiling.base_n(), constraints.base_n(), violations);
  CheckRange("base_k", tiling.base_k(), constraints.base_k(), violations);
  CheckRange("single_core_m", tiling.single_core_m(), constraints.single_core_m(), violations);
  CheckRange("single_core_n", tiling.single_core_n(), constraints.single_core_n(), violations);
  CheckRange("single_core_k", tiling.single_core_k(), constraints.single_core_k(), violations);
  CheckAlignment('m', tiling.single_core_m(), shape.m, constraints.align_m(), violations);
  CheckAlignment('n', tiling.single_core_n(), shape.n, constraints.align_n(), violations);
  CheckAlignment('k', tiling.single_core_k(), shape.k, constraints.align_k(), violations);
  violations.Require(Allows(constraints, tiling.schedule()),
                     "%s is excluded by constraints.schedules or constraints.split_k",
                     v1::Schedule_Name(tiling.schedule()));
  violations.Require(!constraints.has_traversal() || tiling.traversal() == constraints.traversal(),
                     "%s is not constraints.traversal", v1::Traversal_Name(tiling.traversal()));
}

bool Allows(const v1::Constraints& constraints, v1::Schedule schedule) {
  return constraints.schedules().empty() ||
         absl::c_linear_search(constraints.schedules(), schedule);
}

int64_t FitBlockSize(int64_t size, int64_t extent, const v1::SizeRange& range, int64_t alignment) {
  const int64_t unit = std::max<int64_t>(alignment, 1);
  int64_t fitted = RoundUp(Clamp(size, range), unit);
  // Rounding up must neither pass the range nor undo a split.
  if (std::min(fitted, extent) > GreatestOf(range) || (size < extent && fitted >= extent)) {
    const int64_t below = RoundDown(std::min(GreatestOf(range), extent - 1), unit);
    if (below >= LeastOf(range)) fitted = below;
  }
  return std::min(fitted, extent);
}

}  // namespace tiletune
