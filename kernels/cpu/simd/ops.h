// The vectorised primitives, as tables of functions. Each *ForHost() returns the table of the best
// instruction set that this CPU has. Strides count elements.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/simd/lookahead.h"

namespace tiletune::cpu {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kFloatBytes = sizeof(float);
constexpr int64_t kLineFloats = kLineBytes / kFloatBytes;

enum Element : uint8_t { kF32, kF16, kBf16, kI8, kI32, kElementCount };

template <typename T>
using PerElement = std::array<T, kElementCount>;

// A row-major piece of a matrix.
struct Region {
  const std::byte* data = nullptr;
  int64_t stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

// Turns sums into output: adds the slices and the bias, applies the activation, and converts.
struct EpilogueArgs {
  Region sums;  // f32, or i32 for an i32 output. May be `out` itself.
  int64_t slices = 1;
  int64_t slice_stride = 0;
  const std::byte* bias = nullptr;
  Element bias_element = kF32;
  bool activate = false;
  float negative_slope = 0;
  std::byte* out = nullptr;
  int64_t out_stride = 0;
};

struct CopyOps {
  const char* isa_name;

  // These are indexed by the element read, and write f32.
  using Copy = void (*)(const Region& from, float* to, int64_t to_stride);
  PerElement<Copy> widen;
  PerElement<Copy> transpose;
  // Cuts the columns into strips of `width`, a whole number of vectors, each stored compactly.
  PerElement<void (*)(const Region& from, int64_t width, float* to, int64_t strip_stride)> strips;

  // Indexed by the element written.
  PerElement<void (*)(const EpilogueArgs&)> epilogue;
};
const CopyOps& CopyOpsForHost();

// A row of register tiles: C += A * B, or C = A * B.
struct TileArgs {
  const float* a = nullptr;
  int64_t a_stride = 0;
  const std::byte* b = nullptr;
  int64_t b_stride = 0;       // Between steps of K; for a dot product, between columns.
  int64_t b_tile_stride = 0;  // Between tiles.
  float* c = nullptr;
  int64_t c_stride = 0;
  int64_t c_column_stride = 1;  // For a dot product. Unless it is 1, adjacent tiles interleave.
  int64_t k = 0;
  int64_t tiles = 1;
  bool accumulate = false;
  bool integer = false;   // C holds i32. The f32 sums over `k` must be exact.
  bool b_is_far = false;  // For a dot product: B is in no near cache, so it is prefetched.
  Lookahead* lookahead = nullptr;
  int64_t k_between_fetches = 0;  // For a dot product, whole vectors.
  int64_t lines_in_a_fetch = 0;
};

constexpr int kMaxTileRows = 8;
constexpr int kMaxDotRows = 4;
constexpr int kMaxTileWidth = 4;  // In vectors.
// Each column of B is a stream for the prefetcher, and memory is fastest with eight or so.
constexpr int kMaxDotColumns = 8;
constexpr int kMaxLanes = 16;

// The accumulators, a register for each unit of width of B, and one for A.
constexpr bool TileFits(int rows, int width, int registers) {
  return rows * width + width + 1 <= registers;
}

// A dot product holds the shorter side in registers, and the other goes by.
constexpr bool DotFits(int rows, int columns, int registers) {
  return rows * columns + std::min(rows, columns) + 1 <= registers;
}

struct TileOps {
  using Kernel = void (*)(const TileArgs&);
  // Indexed by the element of B, width - 1 and rows - 1. Null where the tile does not fit.
  using Table = PerElement<std::array<std::array<Kernel, kMaxTileRows>, kMaxDotColumns>>;
  Table outer_product;
  Table dot_product;
};
const TileOps& TileOpsForHost();

// Arrays with one value for each column of a strip, padded to whole vectors.
struct ColumnState {
  float* max = nullptr;
  float* sum = nullptr;
  float* sum_error = nullptr;  // What rounding has added to `sum`, which keeps long sums accurate.
};

// `ahead` is the distance in bytes at which to prefetch x; `exps` may be null.
struct SoftmaxOps {
  // Indexed by the input's element. No maximum is below the lowest finite float.
  PerElement<float (*)(const std::byte* x, int64_t n)> row_max;
  PerElement<double (*)(const std::byte* x, int64_t n, float max, float* exps, int64_t ahead)>
      row_exp_sum;
  PerElement<void (*)(const Region& x, float* max)> column_max;
  PerElement<void (*)(const Region& x, const ColumnState& state, float* exps, int64_t exps_stride,
                      int64_t ahead)>
      column_exp_sum;

  // Indexed by the output's element: y = exps * scale.
  PerElement<void (*)(const float* exps, int64_t n, float scale, std::byte* y)> row_scale;
  PerElement<void (*)(const Region& exps, const float* scale, std::byte* y, int64_t y_stride)>
      column_scale;

  // Indexed by both: y = exp(x - max) * scale.
  PerElement<
      PerElement<void (*)(const std::byte* x, int64_t n, float max, float scale, std::byte* y)>>
      row_exp_scale;
  PerElement<
      PerElement<void (*)(const Region& x, const float* max, const float* scale, std::byte* y)>>
      column_exp_scale;

  // The whole softmax of each short column, in place. Rows are padded to whole vectors. Meanwhile
  // it prefetches as many elements of `next`, of that many bytes each.
  void (*short_columns)(float* x, int64_t stride, int64_t rows, int64_t columns,
                        const std::byte* next, int64_t element_bytes);

  // Starts with no elements seen.
  void (*reset_columns)(const ColumnState& state, int64_t columns);
  // Moves the state to maxima that are no smaller.
  void (*raise_max)(const ColumnState& state, const float* new_max, int64_t columns);
  // Replaces each sum by its reciprocal; a sum of zero stays zero.
  void (*invert_sums)(const ColumnState& state, int64_t columns);
};
const SoftmaxOps& SoftmaxOpsForHost();

}  // namespace tiletune::cpu
