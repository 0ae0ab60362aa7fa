// The features that a softmax tiling has on every back end, for the search.
#pragma once

#include <vector>

#include "ops/features.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

inline std::vector<double> CommonFeatures(const v1::SoftmaxTiling& tiling) {
  std::vector<double> features = {Size(tiling.used_cores()), Size(tiling.tile_a()),
                                  Size(tiling.tile_r()), Flag(tiling.double_buffer())};
  for (int algorithm = 1; algorithm <= v1::SoftmaxTemplate_MAX; ++algorithm) {
    features.push_back(Flag(tiling.template_() == algorithm));
  }
  return features;
}

}  // namespace tiletune
