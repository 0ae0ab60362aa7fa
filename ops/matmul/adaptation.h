// Carries the tiling of one matmul over to a similar matmul. An adapted tiling may be illegal.
#pragma once

#include "absl/functional/function_ref.h"
#include "ops/matmul/core_grids.h"
#include "ops/matmul/shape.h"

namespace tiletune {

// The matmul and the target that a tiling is adapted to.
struct MatmulRecipient {
  const MatmulShape& shape;
  const v1::Constraints& constraints;
  int cores;
  BlockUnits units;  // What the target's blocks and base tiles are multiples of.
};

// Visits adaptations of `tiling` that keep the number of blocks, and adaptations that keep the size
// of the blocks. A base tile keeps its size, but may grow with a block that the tile spanned.
void AdaptTiling(const MatmulShape& from, const v1::MatmulTiling& tiling, const MatmulRecipient& to,
                 absl::FunctionRef<void(const v1::Tiling&)> visit);

}  // namespace tiletune
