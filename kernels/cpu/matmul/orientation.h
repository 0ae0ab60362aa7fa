#pragma once

#include "ops/matmul/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// A matmul as the loop nest sees it. The column-product micro-kernel is the outer product of the
// mirrored problem, C' = B'A', whose sums are transposed on their way to C.
struct OrientedMatmul {
  OrientedMatmul(const MatmulShape& given_shape, v1::MatmulTiling given_tiling);

  MatmulShape shape;  // Mirroring leaves shape.c and shape.bias as they are stored.
  v1::MatmulTiling tiling;
  bool mirrored;
};

}  // namespace tiletune::cpu
