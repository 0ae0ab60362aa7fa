#pragma once

#include "ops/matmul/shape.h"
#include "ops/picture.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// The blocks of the first product's C. A block that is split along K is drawn as stripes, one for
// each slice, and a dashed box shows one base tile.
SplitPicture MatmulPicture(const MatmulShape& shape, const v1::MatmulTiling& tiling);

}  // namespace tiletune
