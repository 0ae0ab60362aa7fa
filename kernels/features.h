// The features that tilings have on every back end, for the search.
#pragma once

#include <vector>

#include "kernels/sizes.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

inline double Flag(bool value) { return value ? 1 : 0; }

inline std::vector<double> CommonFeatures(const v1::MatmulTiling& tiling) {
  return {Log2(tiling.used_cores()),    Log2(tiling.single_core_m()),
          Log2(tiling.single_core_n()), Log2(tiling.single_core_k()),
          Log2(tiling.base_m()),        Log2(tiling.base_n()),
          Log2(tiling.base_k()),        Flag(tiling.traversal() == v1::TRAVERSAL_M_FIRST),
          Flag(tiling.double_buffer())};
}

inline std::vector<double> CommonFeatures(const v1::SoftmaxTiling& tiling) {
  std::vector<double> features = {Log2(tiling.used_cores()), Log2(tiling.tile_a()),
                                  Log2(tiling.tile_r()), Flag(tiling.double_buffer())};
  for (int algorithm = 1; algorithm <= v1::SoftmaxTemplate_MAX; ++algorithm) {
    features.push_back(Flag(tiling.template_() == algorithm));
  }
  return features;
}

}  // namespace tiletune
