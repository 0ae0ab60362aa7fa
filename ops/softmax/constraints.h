// The part of a caller's constraints that concerns softmaxes.
#pragma once

#include "ops/constraints.h"
#include "ops/softmax/shape.h"

namespace tiletune {

// Copies to `kept` those of the softmax constraints in `given` that exclude some tiling of this
// shape. Fails if they allow no template that suits the shape.
absl::Status KeepSoftmaxConstraints(const v1::Constraints& given, const SoftmaxShape& shape,
                                    v1::Constraints& kept);

void CheckConstraints(const v1::Constraints& constraints, const v1::SoftmaxTiling& tiling,
                      Violations& violations);

}  // namespace tiletune
