#pragma once

#include "ops/picture.h"
#include "ops/softmax/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// The tiles of a softmax, of which each core takes a run of consecutive ones.
SplitPicture SoftmaxPicture(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

}  // namespace tiletune
