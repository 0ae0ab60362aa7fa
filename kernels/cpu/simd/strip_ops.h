// The primitives of the strip micro-kernels, which read B in its own type.
//
// A strip is 16 columns of B over a run of K, in steps. A step holds one 32-bit word for each
// column: one f32, two bf16 or four i8 that follow each other along K. That is the operand of every
// dot-product instruction. A step of f16 holds one value for each column, and is half as large.
// Strips are padded with zeros to 16 columns and to a multiple of 8 along K.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {

constexpr int64_t kStripColumns = 16;
// Two steps of i8, which is the most that one instruction takes.
constexpr int64_t kStripDepthUnit = 8;
// The most strips in a register tile.
constexpr int kMaxStrips = 4;

// x86's byte products need one unsigned operand, so there a strip holds each i8 plus 128.
#ifdef __x86_64__
constexpr int kByteOffset = 128;
#else
constexpr int kByteOffset = 0;
#endif

constexpr int64_t StepDepth(Element element) {
  return element == kI8 ? 4 : element == kBf16 ? 2 : 1;
}
constexpr int64_t StepBytes(Element element) { return kStripColumns * (element == kF16 ? 2 : 4); }
constexpr int64_t StripBytes(Element element, int64_t k) {
  return RoundUp(k, kStripDepthUnit) / StepDepth(element) * StepBytes(element);
}

// How a strip micro-kernel multiplies.
enum Arithmetic : uint8_t {
  kWidening,         // In f32, or for i8 exactly in wider integers. Every processor can.
  kDotProducts,      // With AVX512_BF16 or VNNI, or with Arm's BFDOT or SDOT.
  kMatrixProducts,   // With Arm's BFMMLA or SMMLA, which take rows in pairs.
  kBoundedProducts,  // With x86's products of bytes in 16 bits, on bounded rows of i8.
  kArithmeticCount,
};

// A row of i8 is bounded if, among each eight elements, the four at 0, 1, 4 and 5 and the other
// four each have positive values that add up to at most this, and negative ones likewise. Their
// products with any bytes then add up within 16 bits, which saves three instructions in eight.
constexpr int kBoundOfFour = 128;

// The smallest tile is always allowed, though without vectors it outgrows the registers.
constexpr bool StripTileFits(Arithmetic arithmetic, int rows, int strips, int lanes,
                             int registers) {
  if (arithmetic == kBoundedProducts) {
    // Two steps of the strips and two words of A are held, and two products pass.
    return (rows + 2) * strips * static_cast<int>(kStripColumns) / lanes + 4 <= registers;
  }
  const int held_rows = arithmetic == kMatrixProducts ? rows + rows % 2 : rows;
  return (rows == 1 && strips == 1) ||
         DotFits(held_rows, strips * static_cast<int>(kStripColumns) / lanes, registers);
}

// A column of register tiles over the same strips: C += A * B, or C = A * B.
struct StripArgs {
  const float* a = nullptr;  // Rows of 32-bit words, as `load_rows` writes them.
  int64_t a_stride = 0;
  const int32_t* row_starts = nullptr;  // For i8: where each row's sums start.
  const std::byte* b = nullptr;
  int64_t strip_bytes = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  int64_t steps = 0;  // An even number for bf16 and i8.
  int64_t tiles = 1;
  bool accumulate = false;
  // Each step prefetches one address in each of as many strips as it reads. The address in the
  // first of them starts at `ahead`, and moves on by these many bytes.
  uintptr_t ahead = 0;
  int64_t ahead_in_a_step = 0;
  int64_t ahead_in_a_tile = 0;
  // Prefetches plain weights, in bursts. The steps between bursts must be a multiple of 4.
  Lookahead* lookahead = nullptr;
  int64_t steps_between_fetches = 0;
  int64_t lines_in_a_fetch = 0;
};

// Micro-kernels, indexed by arithmetic, element type, strips - 1 and rows - 1. An entry is null
// where the tile does not fit the registers or the instruction set has no such arithmetic. One that
// is not null may still need an extension that this processor lacks.
using StripKernel = void (*)(const StripArgs&);
using StripTiles = std::array<std::array<StripKernel, kMaxTileRows>, kMaxStrips>;
using StripKernels = std::array<PerElement<StripTiles>, kArithmeticCount>;
const StripKernels& StripKernelsForHost();

// Each table is indexed by the element type.
struct StripCopyOps {
  // Copies rows of A into the form that an arithmetic multiplies, padded to a multiple of 8 along
  // K. A row takes at most a word for each element. `from` is as A is stored.
  PerElement<void (*)(Arithmetic arithmetic, const Region& from, bool transposed, float* to,
                      int64_t to_stride, int32_t* row_starts)>
      load_rows;
  // Whether all of these rows of i8 are bounded. Null without the instructions that gain from it.
  bool (*are_bounded)(const Region& rows);
  // Cuts B into strips. `from` is as B is stored, so with `transposed` its rows run along K.
  PerElement<void (*)(const Region& from, bool transposed, std::byte* to, int64_t strip_bytes)>
      pack;
  // The reverse of `pack`. `shape` gives B's sizes and stride.
  PerElement<void (*)(const std::byte* from, int64_t strip_bytes, const Region& shape,
                      bool transposed, std::byte* to)>
      unpack;
};
const StripCopyOps& StripCopyOpsForHost();

}  // namespace tiletune::cpu
