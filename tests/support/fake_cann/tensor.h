#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "tests/support/ascendc/narrow.h"

namespace tiletune::fake {

// The vendor's codes of types.
enum Type : uint8_t { kF32 = 0, kF16 = 1, kI8 = 2, kI32 = 3, kU64 = 10, kBf16 = 27 };

// An aclTensor: a view of device memory. Its last two axes are a matrix, and any before them count
// the matrices.
struct Tensor {
  int64_t rows() const { return sizes.size() > 1 ? sizes.end()[-2] : 1; }
  int64_t columns() const { return sizes.back(); }
  int64_t count() const { return sizes.size() > 2 ? sizes.front() : 1; }
  bool transposed() const { return strides.back() != 1; }

  // In NZ, a stored matrix is strips of 32 bytes, each padded to a multiple of 16 rows.
  int64_t Offset(int64_t item, int64_t row, int64_t column) const {
    if (nz) {
      if (transposed()) std::swap(row, column);
      return (column / storage[3] * storage[1] * storage[2] + row) * storage[3] +
             column % storage[3];
    }
    return (count() > 1 ? item * strides.front() : 0) +
           (sizes.size() > 1 ? row * strides.end()[-2] : 0) + column * strides.back();
  }

  float At(int64_t item, int64_t row, int64_t column) const {
    const int64_t at = Offset(item, row, column);
    switch (type) {
      case kF16:
        return Widen<10>(at);
      case kBf16:
        return Widen<7>(at);
      case kI8:
        return static_cast<int8_t*>(data)[at];
      case kI32:
        return static_cast<float>(static_cast<int32_t*>(data)[at]);
      default:
        // A 64-bit scale has an f32 in its low word.
        return static_cast<float*>(data)[type == kU64 ? 2 * at : at];
    }
  }

  void Set(int64_t item, int64_t row, int64_t column, double value) const {
    const int64_t at = Offset(item, row, column);
    const auto narrow = static_cast<float>(value);
    if (type == kF32) static_cast<float*>(data)[at] = narrow;
    if (type == kF16) static_cast<standin::Narrow<10>*>(data)[at] = standin::Narrow<10>(narrow);
    if (type == kBf16) static_cast<standin::Narrow<7>*>(data)[at] = standin::Narrow<7>(narrow);
  }

  // Widens through a table, since operands have millions of elements.
  template <int kFractionBits>
  float Widen(int64_t at) const {
    static const std::vector<float> kValues = [] {
      std::vector<float> values(1 << 16);
      for (size_t bits = 0; bits < values.size(); ++bits)
        values[bits] = static_cast<float>(
            std::bit_cast<standin::Narrow<kFractionBits>>(static_cast<uint16_t>(bits)));
      return values;
    }();
    return kValues[static_cast<uint16_t*>(data)[at]];
  }

  std::vector<int64_t> sizes, strides, storage;
  int type;
  bool nz;
  void* data;
};

}  // namespace tiletune::fake
