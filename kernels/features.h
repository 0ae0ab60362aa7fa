// The features that tilings have on every back end, for the search.
#pragma once

#include <vector>

#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

inline double Size(int64_t size) { return static_cast<double>(size); }
inline double Flag(bool value) { return value ? 1 : 0; }

inline std::vector<double> CommonFeatures(const v1::MatmulTiling& tiling) {
  return {Size(tiling.used_cores()),    Size(tiling.single_core_m()),
          Size(tiling.single_core_n()), Size(tiling.single_core_k()),
          Size(tiling.base_m()),        Size(tiling.base_n()),
          Size(tiling.base_k()),        Flag(tiling.traversal() == v1::TRAVERSAL_M_FIRST),
          Flag(tiling.double_buffer())};
}

inline std::vector<double> CommonFeatures(const v1::SoftmaxTiling& tiling) {
  std::vector<double> features = {Size(tiling.used_cores()), Size(tiling.tile_a()),
                                  Size(tiling.tile_r()), Flag(tiling.double_buffer())};
  for (int algorithm = 1; algorithm <= v1::SoftmaxTemplate_MAX; ++algorithm) {
    features.push_back(Flag(tiling.template_() == algorithm));
  }
  return features;
}

}  // namespace tiletune
