// A caller's constraints, as far as they mean the same on every back end.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/violations.h"
#include "proto/problem.h"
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

void CheckConstraints(const v1::Constraints& constraints, const MatmulShape& shape,
                      const v1::MatmulTiling& tiling, Violations& violations);
void CheckConstraints(const v1::Constraints& constraints, const v1::SoftmaxTiling& tiling,
                      Violations& violations);
void CheckBudgets(const v1::Constraints& constraints, const BufferUse& use, Violations& violations);

bool Allows(const v1::Constraints& constraints, v1::Schedule schedule);

// The cores that a tiling may use on a target that has `cores`.
int AllowedCores(const v1::Constraints& constraints, int cores);

// The size in `range` that is nearest to `size`.
int64_t Clamp(int64_t size, const v1::SizeRange& range);

// The block size nearest to `size` that suits the range and the alignment, on an axis of `extent`.
// An alignment of 0 means none.
int64_t FitBlockSize(int64_t size, int64_t extent, const v1::SizeRange& range, int64_t alignment);

}  // namespace tiletune
