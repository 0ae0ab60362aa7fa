// The primitives of the stream micro-kernels, which read a B that is not transposed in place.
//
// A register tile is as wide as a whole number of loads of B. A narrow B is widened within its
// 32-bit words, which needs no shuffle but deals the columns out among the vectors. So the sums
// have a buffer of their own, with each tile's rows one after another, until `collect` sorts them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {

constexpr int kMostStreams = 64;

// The width of a register tile, in vectors.
constexpr int StreamVectors(Element element) { return element == kI8 ? 4 : 2; }

// A product of i8 passes through one more register.
constexpr bool StreamTileFits(Element element, int rows, int registers) {
  return TileFits(rows, StreamVectors(element), registers - (element == kI8 ? 1 : 0));
}

// A row of register tiles: sums += A * B.
struct StreamArgs {
  // For each step, a word for each row: an f32, an i32, or where `pairs_bytes`, two i16.
  const float* a = nullptr;
  // The rows of `a` and of `sums`, of which the register tile takes the first few.
  int64_t rows = 0;
  const std::byte* b = nullptr;
  int64_t step_bytes = 0;
  int64_t partner_bytes = 0;  // From the first row of B in a pair to the second.
  int64_t steps = 0;
  float* sums = nullptr;
  int64_t tiles = 0;
  // Each load of B prefetches this many bytes further on, and that distance changes from tile to
  // tile.
  int64_t ahead = 0;
  int64_t ahead_in_a_tile = 0;
};

struct StreamOps {
  // Whether a step of i8 takes two rows of B.
  bool pairs_bytes;
  // Indexed by B's element type and rows - 1. An entry is null where the tile does not fit.
  PerElement<std::array<void (*)(const StreamArgs&), kMaxTileRows>> kernels;
  // Writes or adds the sums to rows of `columns`. If those end within a tile, the last tile ends
  // where they do, and so overlaps the one before.
  PerElement<void (*)(const float* sums, int64_t rows, int64_t columns, bool accumulate, float* to,
                      int64_t to_stride)>
      collect;
};
const StreamOps& StreamOpsForHost();

}  // namespace tiletune::cpu
