// Moves tiles between global memory and a vector core's UB.
#pragma once

#include "common.h"

namespace tiletune::npu {

// The shape of a tile in UB. Rows lie `width` elements apart, and the elements between `columns`
// and `width` are arbitrary.
struct Tile {
  int32_t rows;
  int32_t columns;
  int32_t width;
};

// Copies elements within UB, with a cast if the types differ. Narrowing rounds to the nearest even.
template <typename To, typename From>
__aicore__ inline void Convert(const LocalTensor<To>& to, const LocalTensor<From>& from,
                               int32_t count) {
  if constexpr (sizeof(To) == sizeof(From)) {
    AscendC::Adds(to, from, static_cast<To>(0), count);
  } else if constexpr (sizeof(To) > sizeof(From)) {
    AscendC::Cast(to, from, AscendC::RoundMode::CAST_NONE, count);
  } else {
    AscendC::Cast(to, from, AscendC::RoundMode::CAST_RINT, count);
  }
  AwaitVector();
}

// Cuts the copy of a tile into DataCopyPad instructions whose row counts and gaps fit their fields.
template <typename T>
class CopyPlan {
 public:
  __aicore__ inline CopyPlan(const Tile& tile, int64_t stride)
      : row_bytes_(tile.columns * kBytes),
        global_gap_((stride - tile.columns) * kBytes),
        local_gap_((tile.width - tile.columns) * kBytes / kBlockBytes) {}

  __aicore__ inline int32_t RowsAtOnce() const { return global_gap_ > kMostGap ? 1 : kMostRows; }

  __aicore__ inline AscendC::DataCopyExtParams Params(int32_t rows, bool to_local) const {
    const auto global_gap = static_cast<uint32_t>(rows == 1 ? 0 : global_gap_);
    const auto local_gap = static_cast<uint32_t>(local_gap_);
    return {static_cast<uint16_t>(rows), static_cast<uint32_t>(row_bytes_),
            to_local ? global_gap : local_gap, to_local ? local_gap : global_gap, 0};
  }

 private:
  static constexpr int32_t kBytes = sizeof(T);
  // DataCopyPad counts a gap in UB in blocks of 32 bytes.
  static constexpr int32_t kBlockBytes = 32;
  // The most rows that one DataCopyPad takes.
  static constexpr int32_t kMostRows = 4095;
  // DataCopyPad's gap in global memory is a 32-bit field. Rows further apart are copied singly.
  static constexpr int64_t kMostGap = 0x7FFFFFFF;

  int32_t row_bytes_;
  int64_t global_gap_;  // Bytes between two rows in global memory.
  int32_t local_gap_;   // Whole 32-byte blocks between two rows in UB.
};

// Copies tiles from global memory into UB. With two buffers, the copy of one tile overlaps the
// arithmetic on another.
class Loader {
 public:
  __aicore__ inline void Init(TPipe& pipe, int32_t buffers, int32_t bytes) {
    pipe.InitBuffer(queue_, static_cast<uint8_t>(buffers), bytes);
  }

  // Copies a tile into one of the loader's buffers, which stays in use until Release.
  template <typename T>
  __aicore__ inline LocalTensor<T> Fetch(const GlobalTensor<T>& from, int64_t stride,
                                         const Tile& tile) {
    const CopyPlan<T> plan(tile, stride);
    const AscendC::DataCopyPadExtParams<T> no_padding;
    const LocalTensor<T> buffer = queue_.AllocTensor<T>();
    for (int32_t row = 0; row < tile.rows; row += plan.RowsAtOnce()) {
      AscendC::DataCopyPad(buffer[row * tile.width], from[row * stride],
                           plan.Params(Least(plan.RowsAtOnce(), tile.rows - row), true),
                           no_padding);
    }
    queue_.EnQue(buffer);
    return queue_.DeQue<T>();
  }

  template <typename T>
  __aicore__ inline void Release(LocalTensor<T>& buffer) {
    queue_.FreeTensor(buffer);
  }

  template <typename To, typename T>
  __aicore__ inline void Load(const LocalTensor<To>& to, const GlobalTensor<T>& from,
                              int64_t stride, const Tile& tile) {
    LocalTensor<T> buffer = Fetch(from, stride, tile);
    Convert(to, buffer, tile.rows * tile.width);
    Release(buffer);
  }

 private:
  AscendC::TQue<TPosition::VECIN, 1> queue_;
};

// Converts tiles in UB to the output's type, and copies them to global memory.
class Storer {
 public:
  __aicore__ inline void Init(TPipe& pipe, int32_t buffers, int32_t bytes) {
    pipe.InitBuffer(queue_, static_cast<uint8_t>(buffers), bytes);
  }

  // Writes only a tile's `columns`, so that the padding of a row in UB never reaches global memory.
  template <typename T, typename From>
  __aicore__ inline void Store(const GlobalTensor<T>& to, int64_t stride,
                               const LocalTensor<From>& from, const Tile& tile) {
    const LocalTensor<T> converted = queue_.AllocTensor<T>();
    Convert(converted, from, tile.rows * tile.width);
    queue_.EnQue(converted);
    LocalTensor<T> buffer = queue_.DeQue<T>();
    const CopyPlan<T> plan(tile, stride);
    for (int32_t row = 0; row < tile.rows; row += plan.RowsAtOnce()) {
      AscendC::DataCopyPad(to[row * stride], buffer[row * tile.width],
                           plan.Params(Least(plan.RowsAtOnce(), tile.rows - row), false));
    }
    queue_.FreeTensor(buffer);
  }

 private:
  AscendC::TQue<TPosition::VECOUT, 1> queue_;
};

// An array of four-byte elements in UB, which stays allocated for as long as the pipe lives.
template <typename T>
class Scratch {
 public:
  __aicore__ inline LocalTensor<T> Init(TPipe& pipe, int32_t elements) {
    pipe.InitBuffer(buffer_, elements * sizeof(T));
    return buffer_.Get<T>();
  }

 private:
  AscendC::TBuf<TPosition::VECCALC> buffer_;
};

}  // namespace tiletune::npu
