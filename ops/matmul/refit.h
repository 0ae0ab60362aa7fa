#pragma once

#include "ops/matmul/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// Fits a legal tiling of `from` to `to`, which differs in one size; see Operator::Refit. The axis
// of that size keeps its number of blocks. On an NPU, blocks that the cores take in turn keep their
// size instead, since that size suits the chip's buffers.
void RefitTiling(const MatmulShape& from, const MatmulShape& to, v1::MatmulTiling& tiling);

}  // namespace tiletune
