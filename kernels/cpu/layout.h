// How the kernels divide their workspace. Spaces use it too, to apply buffer budgets. All sizes
// count floats and are whole cache lines.
#pragma once

#include <cstdint>

#include "ops/constraints.h"
#include "kernels/cpu/matmul/orientation.h"
#include "kernels/cpu/simd/ops.h"
#include "tiletune/v1/tiling.pb.h"
#include "ops/softmax/shape.h"

namespace tiletune::cpu {

// With room to move its start to a cache line.
constexpr int64_t WorkspaceBytesFor(int64_t floats) { return floats * kFloatBytes + kLineBytes; }

Element ElementOf(v1::Dtype dtype);

// The partial sums of split tiles, then each core's buffers.
struct MatmulLayout {
  explicit MatmulLayout(const OrientedMatmul& matmul);

  int64_t per_core() const { return copies * (a_panel + b_panel) + b_edge + sums; }
  int64_t total() const { return partials + cores * per_core(); }
  BufferUse Use() const;

  int64_t cores;
  int64_t base_m, base_n, base_k;  // No larger than the largest block.
  int64_t copies;                  // Of each panel.
  int64_t a_stride;                // Between rows of a packed A.
  int64_t strip_stride;            // Between strips of a packed B.
  int64_t a_panel = 0, b_panel = 0;
  int64_t b_edge = 0;  // A padded copy of the last strip of a B that is read in place.
  // Sums that are not kept in C: the base tiles that one pass of the traversal covers.
  int64_t sums = 0, sums_stride = 0;
  int64_t slot;  // One slice of one split tile.
  int64_t partials;
};

// The statistics of split rows, then each core's buffers.
struct SoftmaxLayout {
  // Two maxima, the sum and its error, for each row or column of a tile.
  static constexpr int64_t kStatisticsArrays = 4;
  // A fully loaded row that outgrows L1 is summed in pieces of this many elements.
  static constexpr int64_t kPiece = 1024;

  SoftmaxLayout(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

  int64_t per_core() const { return kStatisticsArrays * width + exps + staging + piece_maxima; }
  int64_t total() const { return shared + cores * per_core(); }
  BufferUse Use() const;

  int64_t cores;
  int64_t width;  // tile_a, padded.
  int64_t exps = 0;
  int64_t staging = 0;  // Small-R rows in f32, on their way to a 16-bit output.
  int64_t piece_maxima = 0;
  int64_t shared = 0;
};

}  // namespace tiletune::cpu
