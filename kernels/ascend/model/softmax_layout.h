// How the softmax kernels divide UB. AscendSoftmaxFields in ascend.proto describes it.
#pragma once

#include <cstdint>

#include "tiletune/v1/ascend.pb.h"
#include "tiletune/v1/tiling.pb.h"
#include "ops/softmax/shape.h"

namespace tiletune::ascend {

// Rows in UB are whole 32-byte blocks in every type.
constexpr int64_t kRowUnit = 16;

struct SoftmaxLayout {
  SoftmaxLayout(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

  int64_t width, lines, tile_elements, scratch_elements, ub_bytes;
};

// For a legal tiling.
v1::AscendLaunch LaunchOf(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

}  // namespace tiletune::ascend
