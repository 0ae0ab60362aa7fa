// Arithmetic that the spaces share to propose tile sizes and core counts.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "base/arithmetic.h"

namespace tiletune {

using Sizes = absl::InlinedVector<int64_t, 8>;

inline void AddOnce(Sizes& sizes, int64_t size) {
  if (std::ranges::find(sizes, size) == sizes.end()) sizes.push_back(size);
}

// The base-2 logarithm of a size: how many doublings lead from 1 to it.
inline float Doublings(int64_t size) { return std::log2(static_cast<float>(size)); }

inline int64_t FloorPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(value)));
}

// Cuts `extent` into `parts` pieces of whole units, and returns the size of the first.
inline int64_t ShareOf(int64_t extent, int64_t parts, int64_t unit) {
  return std::min(RoundUp(CeilDiv(extent, parts), unit), extent);
}

// A piece size near `wanted` that cuts `extent` without leaving a tiny last piece.
inline int64_t Balanced(int64_t extent, int64_t wanted, int64_t unit) {
  return ShareOf(extent, CeilDiv(extent, std::max(wanted, unit)), unit);
}

// The core counts worth trying: all the cores, and a few fractions of them. Waking a core can cost
// more than it gives, and on a CPU with two threads to a core, half is often best.
inline Sizes CoreCounts(int cores) {
  Sizes counts;
  for (const int divisor : {1, 2, 4, 16}) AddOnce(counts, std::max(cores / divisor, 1));
  AddOnce(counts, 1);
  return counts;
}

}  // namespace tiletune
