// The part of a caller's constraints that concerns matmuls.
#pragma once

#include <cstdint>

#include "ops/constraints.h"
#include "ops/matmul/shape.h"

namespace tiletune {

// Copies to `kept` those of the matmul constraints in `given` that exclude some tiling of a
// canonical matmul. Fails if they contradict each other.
absl::Status KeepMatmulConstraints(const v1::Constraints& given, const v1::Matmul& matmul,
                                   v1::Constraints& kept);

void CheckConstraints(const v1::Constraints& constraints, const MatmulShape& shape,
                      const v1::MatmulTiling& tiling, Violations& violations);

bool Allows(const v1::Constraints& constraints, v1::Schedule schedule);

// The block size nearest to `size` that suits the range and the alignment, on an axis of `extent`.
// An alignment of 0 means none.
int64_t FitBlockSize(int64_t size, int64_t extent, const v1::SizeRange& range, int64_t alignment);

}  // namespace tiletune
