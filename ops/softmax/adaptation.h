#pragma once

#include "absl/functional/function_ref.h"
#include "ops/softmax/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// Carries the tiling of one softmax over to a near one. Visits two tilings, which may be illegal:
// one whose tile has as many lines as before, and one whose tile has as many elements.
void AdaptTiling(const SoftmaxShape& from, const v1::SoftmaxTiling& tiling, const SoftmaxShape& to,
                 int cores, absl::FunctionRef<void(const v1::Tiling&)> visit);

}  // namespace tiletune
