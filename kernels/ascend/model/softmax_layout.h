// How the softmax kernels divide UB. AscendSoftmaxFields in ascend.proto documents each field.
#pragma once

#include <cstdint>

#include "ops/softmax/shape.h"
#include "tiletune/v1/ascend.pb.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::ascend {

// Rows in UB are padded to a multiple of 16 elements, so that a row is whole 32-byte blocks in both
// 16-bit and 32-bit types.
constexpr int64_t kRowUnit = 16;

struct SoftmaxLayout {
  SoftmaxLayout(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

  int64_t width, lines, tile_elements, scratch_elements, ub_bytes;
};

// The template, block count and fields with which a legal softmax tiling is launched.
v1::AscendLaunch LaunchOf(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

}  // namespace tiletune::ascend
