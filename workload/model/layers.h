// The parts of a model that its configuration describes.
#pragma once

#include "workload/model/family.h"
#include "workload/model/projections.h"

namespace tiletune::workload {

absl::StatusOr<int64_t> CountLayers(Family& family);

// Adds the softmaxes of attention and of the router, in the layer that `family` is at.
void AddSoftmaxesOfLayer(Family& family, v1::Dtype dtype, const WorkloadOptions& options,
                         Projections& projections);

}  // namespace tiletune::workload
