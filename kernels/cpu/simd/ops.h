// The vectorised primitives, as tables of functions. Each *ForHost() returns the table of the best
// instruction set that this CPU has. Strides count elements.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "kernels/cpu/simd/lookahead.h"

namespace tiletune::cpu {

// The bytes in a cache line of x86-64 and of most Arm cores.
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

// The shape of an activation. A rectifier is ReLU, or leaky ReLU.
enum class Curve : uint8_t { kRectifier, kGelu, kGeluTanh, kSilu };

// Turns sums into output: adds the slices and the bias, scales, applies the activation, and
// converts.
struct EpilogueArgs {
  Region sums;  // The sums are f32, or i32 for i8 inputs, and may lie in `out` itself.
  int64_t slices = 1;
  int64_t slice_stride = 0;
  const std::byte* bias = nullptr;
  Element bias_element = kF32;
  bool activate = false;
  float negative_slope = 0;
  std::byte* out = nullptr;
  int64_t out_stride = 0;
  Curve curve = Curve::kRectifier;
  // The scales of a W8A8 matmul. The rows' may be null.
  const float* column_scales = nullptr;
  const float* row_scales = nullptr;
};

struct CopyOps {
  const char* isa_name;

  // widen, transpose and strips are indexed by the element type that they read, and write f32.
  using Copy = void (*)(const Region& from, float* to, int64_t to_stride);
  PerElement<Copy> widen;
  PerElement<Copy> transpose;
  // Cuts the columns into strips of `width`, a whole number of vectors, each stored compactly.
  PerElement<void (*)(const Region& from, int64_t width, float* to, int64_t strip_stride)> strips;

  // The epilogue is indexed by the output's element type.
  PerElement<void (*)(const EpilogueArgs&)> epilogue;
};
const CopyOps& CopyOpsForHost();

// The release of Highway that the primitives were compiled with, such as "1.0.3".
std::string HighwayVersion();

// A row of register tiles: C += A * B, or C = A * B.
struct TileArgs {
  // Issues one burst of prefetches, and returns the position along K at which the next is due.
  int64_t Fetch(int64_t position, int64_t depth) const {
    if (lookahead == nullptr) return depth;
    lookahead->Fetch(lines_in_a_fetch);
    return std::min(depth, position + k_between_fetches);
  }

  const float* a = nullptr;
  int64_t a_stride = 0;
  const std::byte* b = nullptr;
  int64_t b_stride = 0;       // B's stride between steps of K, or a dot product's columns.
  int64_t b_tile_stride = 0;  // B's stride between register tiles.
  float* c = nullptr;
  int64_t c_stride = 0;
  // C's stride between the columns of a dot-product tile. Above 1, adjacent tiles interleave.
  int64_t c_column_stride = 1;
  int64_t k = 0;
  int64_t tiles = 1;
  bool accumulate = false;
  bool integer = false;  // C holds i32. An outer product's f32 sums over `k` must be exact.
  // For a dot product: each cache line of B prefetches one address, unless `ahead` is 0. That
  // starts `ahead` bytes beyond the line's column, and moves on by `ahead_in_a_line`.
  int64_t ahead = 0;
  int64_t ahead_in_a_line = 0;
  Lookahead* lookahead = nullptr;
  // Elements of K between two prefetches. A dot product rounds them up to whole vectors.
  int64_t k_between_fetches = 0;
  int64_t lines_in_a_fetch = 0;
};

// The largest register tiles. Each size is compiled for every element type and instruction set, so
// higher limits cost build time, and few larger tiles would fit 32 registers.
constexpr int kMaxTileRows = 8;
constexpr int kMaxDotRows = 4;
constexpr int kMaxTileWidth = 4;  // The width of an outer product's tile, in vectors.
// Each column of a dot-product tile is a stream for the hardware prefetcher, and memory is read
// fastest with about eight streams.
constexpr int kMaxDotColumns = 8;
constexpr int kMaxLanes = 16;  // The f32 values in the widest vector, that of AVX-512.

// An outer-product tile needs a register for each accumulator, one for each vector of B, and one
// for the broadcast element of A.
constexpr bool TileFits(int rows, int width, int registers) {
  return rows * width + width + 1 <= registers;
}

// A dot-product tile needs a register for each accumulator, one for each vector of its shorter
// side, and one through which the vectors of its longer side pass.
constexpr bool DotFits(int rows, int columns, int registers) {
  return rows * columns + std::min(rows, columns) + 1 <= registers;
}

// Micro-kernels, indexed by B's element type, width - 1 and rows - 1. An entry is null where the
// tile does not fit the registers.
using TileKernel = void (*)(const TileArgs&);
using TileKernels = PerElement<std::array<std::array<TileKernel, kMaxTileRows>, kMaxDotColumns>>;
const TileKernels& OuterProductsForHost();

// Arrays with one value for each column of a strip, padded to whole vectors.
struct ColumnState {
  float* max = nullptr;
  float* sum = nullptr;
  float* sum_error = nullptr;  // The rounding error of `sum`, for Kahan's compensated summation.
};

// The passes of a softmax. `ahead` is the distance in bytes at which a pass prefetches x. The
// exp_sum passes also store the exponentials in `exps`, unless `exps` is null.
struct SoftmaxOps {
  // The max and exp_sum passes are indexed by the input's element type. No maximum is below the
  // lowest finite float.
  PerElement<float (*)(const std::byte* x, int64_t n)> row_max;
  PerElement<double (*)(const std::byte* x, int64_t n, float max, float* exps, int64_t ahead)>
      row_exp_sum;
  PerElement<void (*)(const Region& x, float* max)> column_max;
  PerElement<void (*)(const Region& x, const ColumnState& state, float* exps, int64_t exps_stride,
                      int64_t ahead)>
      column_exp_sum;

  // y = exps * scale, indexed by the output's element type.
  PerElement<void (*)(const float* exps, int64_t n, float scale, std::byte* y)> row_scale;
  PerElement<void (*)(const Region& exps, const float* scale, std::byte* y, int64_t y_stride)>
      column_scale;

  // y = exp(x - max) * scale, indexed by the input's element type and then the output's.
  PerElement<
      PerElement<void (*)(const std::byte* x, int64_t n, float max, float scale, std::byte* y)>>
      row_exp_scale;
  PerElement<
      PerElement<void (*)(const Region& x, const float* max, const float* scale, std::byte* y)>>
      column_exp_scale;

  // The whole softmax of each short column, in place. Rows are padded to whole vectors. The pass
  // also prefetches rows * columns elements from `next`, each of `element_bytes` bytes.
  void (*short_columns)(float* x, int64_t stride, int64_t rows, int64_t columns,
                        const std::byte* next, int64_t element_bytes, float masked);

  // Resets each column's maximum and sum to those of an empty column.
  void (*reset_columns)(const ColumnState& state, int64_t columns);
  // Raises each column's maximum to `new_max`, which must be no smaller, and rescales the sums.
  void (*raise_max)(const ColumnState& state, const float* new_max, int64_t columns);
  // Replaces each sum by its reciprocal; a sum of zero becomes `masked`.
  void (*invert_sums)(const ColumnState& state, int64_t columns, float masked);
};
const SoftmaxOps& SoftmaxOpsForHost();

}  // namespace tiletune::cpu
