// How the kernels divide their workspace. Spaces use the layouts too, to apply buffer budgets.
// Buffer sizes and strides count floats, and are whole cache lines.
#pragma once

#include <cstdint>

#include "kernels/cpu/matmul/orientation.h"
#include "kernels/cpu/simd/ops.h"
#include "kernels/cpu/simd/strip_ops.h"
#include "ops/constraints.h"
#include "ops/softmax/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// The bytes of a workspace of `floats` floats, with room to align the workspace to a cache line.
constexpr int64_t WorkspaceBytesFor(int64_t floats) { return floats * kFloatBytes + kLineBytes; }

Element ElementOf(v1::Dtype dtype);

inline bool UsesStrips(v1::CpuMicroKernel kind) {
  return kind >= v1::CPU_MICRO_KERNEL_STRIP && kind <= v1::CPU_MICRO_KERNEL_STRIP_AMX;
}

inline bool UsesStreams(v1::CpuMicroKernel kind) {
  return kind == v1::CPU_MICRO_KERNEL_STREAM_PRODUCT;
}

inline bool UsesAmx(v1::CpuMicroKernel kind) { return kind == v1::CPU_MICRO_KERNEL_STRIP_AMX; }

// Whether a micro-kernel sums in i32. The outer and column products widen i8 to f32.
inline bool MultipliesIntegers(v1::CpuMicroKernel kind, v1::Dtype dtype) {
  return dtype == v1::DTYPE_I8 &&
         (UsesStrips(kind) || UsesStreams(kind) || kind == v1::CPU_MICRO_KERNEL_DOT_PRODUCT);
}

// AMX takes its operands in the form of the dot products.
inline Arithmetic ArithmeticOf(v1::CpuMicroKernel kind) {
  if (kind == v1::CPU_MICRO_KERNEL_STRIP_MATRIX) return kMatrixProducts;
  return kind == v1::CPU_MICRO_KERNEL_STRIP_DOT || UsesAmx(kind) ? kDotProducts : kWidening;
}

// The bytes of one packed B: its strips, one after another.
int64_t PackedMatrixBytes(const MatmulShape& shape);

// A matmul's workspace: the partial sums of split tiles, then each core's buffers.
struct MatmulLayout {
  explicit MatmulLayout(const OrientedMatmul& matmul);

  int64_t per_core() const { return copies * (a_panel + b_panel) + extra + sums; }
  int64_t total() const { return partials + cores * per_core(); }
  BufferUse Use() const;

  int64_t cores;
  int64_t base_m, base_n, base_k;  // The base tile, cut down to the size of the largest block.
  int64_t copies;                  // Buffers for each packed panel: 2 with double buffering.
  int64_t a_stride;                // The distance between rows of a packed A.
  int64_t strip_stride;            // The distance between strips of a packed B.
  int64_t a_panel = 0, b_panel = 0;
  int64_t a_padding = 0;  // The part of a dot product's `a_panel` that counts against no budget.
  // For an outer product that reads B in place, a padded copy of its last strip. For the stream
  // product, the elements of A that one pass takes, and a base tile's sums.
  int64_t extra = 0;
  // The buffer for sums that cannot be kept in C. It covers one run of base tiles along the
  // traversal's fast axis.
  int64_t sums = 0, sums_stride = 0;
  // Whether the buffer holds only one base tile, whose sums are complete after one pass.
  bool sums_of_one_tile = false;
  int64_t slot;      // The size of the sums of one slice of one split tile.
  int64_t partials;  // The size of the partial sums of all slots together.
};

// A softmax's workspace: the statistics of split rows, then each core's buffers.
struct SoftmaxLayout {
  // Each row or column of a tile has four statistics: the running maximum, the next maximum, the
  // sum, and the sum's rounding error.
  static constexpr int64_t kStatisticsArrays = 4;
  // A fully loaded row that outgrows L1 is summed in pieces of this many elements. At 4 KiB of
  // f32, a piece stays in L1 between the pass for its maximum and the pass for its sum.
  static constexpr int64_t kPiece = 1024;

  SoftmaxLayout(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

  int64_t per_core() const { return kStatisticsArrays * width + exps + staging + piece_maxima; }
  int64_t total() const { return shared + cores * per_core(); }
  BufferUse Use() const;

  int64_t cores;
  int64_t width;  // The length of a statistics array: tile_a, padded.
  int64_t exps = 0;
  int64_t staging = 0;  // Small-R rows in f32, on their way to a 16-bit output.
  int64_t piece_maxima = 0;
  int64_t shared = 0;
};

}  // namespace tiletune::cpu
