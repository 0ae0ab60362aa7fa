// A caller's constraints, as far as they mean the same for every operator and back end.
#pragma once

#include <cstdint>
#include <limits>

#include "absl/status/statusor.h"
#include "ops/violations.h"
#include "tiletune/v1/problem.pb.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// Refuses malformed and contradictory constraints, and drops those that bind nothing for this
// canonical problem on a target of `cores` cores.
absl::StatusOr<v1::Constraints> CanonicalConstraints(const v1::Constraints& constraints,
                                                     const v1::Problem& problem, int cores);

// The bytes that a tiling takes from each budget in v1::Constraints.
struct BufferUse {
  int64_t l1 = 0;
  int64_t l0c = 0;
  int64_t ub = 0;
  int64_t workspace = 0;
};

void CheckBudgets(const v1::Constraints& constraints, const BufferUse& use, Violations& violations);

void CheckCoresAndBuffering(const v1::Constraints& constraints, int used_cores, bool double_buffer,
                            Violations& violations);

// The cores that a tiling may use on a target that has `cores`.
int AllowedCores(const v1::Constraints& constraints, int cores);

// The upper end that stands in for a SizeRange without a `max`.
constexpr int64_t kUnboundedSize = std::numeric_limits<int32_t>::max();

// The least and the greatest size in a range.
inline int64_t LeastOf(const v1::SizeRange& range) { return range.has_min() ? range.min() : 1; }
inline int64_t GreatestOf(const v1::SizeRange& range) {
  return range.has_max() ? range.max() : kUnboundedSize;
}

// The size in `range` that is nearest to `size`.
int64_t Clamp(int64_t size, const v1::SizeRange& range);

}  // namespace tiletune
