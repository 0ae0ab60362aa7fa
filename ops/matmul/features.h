// The features that a matmul tiling has on every back end, for the search.
#pragma once

#include <vector>

#include "ops/features.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

inline std::vector<double> CommonFeatures(const v1::MatmulTiling& tiling) {
  return {Size(tiling.used_cores()),    Size(tiling.single_core_m()),
          Size(tiling.single_core_n()), Size(tiling.single_core_k()),
          Size(tiling.base_m()),        Size(tiling.base_n()),
          Size(tiling.base_k()),        Flag(tiling.traversal() == v1::TRAVERSAL_M_FIRST),
          Flag(tiling.double_buffer())};
}

}  // namespace tiletune
