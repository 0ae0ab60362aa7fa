// Carries a tiling from one problem to a near one of the same operator. The results may be illegal.
#pragma once

#include "absl/functional/function_ref.h"
#include "kernels/core_grids.h"

namespace tiletune {

// What the receiving side is like.
struct MatmulRecipient {
  const MatmulShape& shape;
  const v1::Constraints& constraints;
  int cores;
  BlockUnits units;  // Of its blocks and base tiles.
};

// Visits the tiling with as many blocks as before, and with blocks as large as before. Base tiles
// keep their size, unless they spanned the block.
void AdaptTiling(const MatmulShape& from, const v1::MatmulTiling& tiling, const MatmulRecipient& to,
                 absl::FunctionRef<void(const v1::Tiling&)> visit);

// Visits the tiling with as many lines in a tile as before, and with as many elements.
void AdaptTiling(const SoftmaxShape& from, const v1::SoftmaxTiling& tiling, const SoftmaxShape& to,
                 int cores, absl::FunctionRef<void(const v1::Tiling&)> visit);

}  // namespace tiletune
