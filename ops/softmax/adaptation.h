#pragma once

#include "absl/functional/function_ref.h"
#include "ops/softmax/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// Carries the tiling of one softmax over to a near one. Visits two tilings, which may be illegal:
// one whose tile has as many lines as before, and one whose tile has as many elements.
void AdaptTiling(const SoftmaxShape& from, const v1::SoftmaxTiling& tiling, const SoftmaxShape& to,
                 int cores, absl::FunctionRef<void(const v1::Tiling&)> visit);

// Fits a legal tiling of `from` to `to`, which differs in one size; see Operator::Refit. Rows are
// shared evenly if each core had one tile, and a tile that spanned the axis goes on doing so.
void RefitTiling(const SoftmaxShape& from, const SoftmaxShape& to, v1::SoftmaxTiling& tiling);

}  // namespace tiletune
