// Reductions and broadcasts along the lines of an f32 tile in UB. A line is a row or a column.
#pragma once

#include "transfer.h"

namespace tiletune::npu {

using Floats = LocalTensor<float>;

// One repeat of a vector instruction takes 256 bytes, or 64 floats.
constexpr int32_t kLanes = 64;
// A vector instruction's strides count blocks of 32 bytes, or 8 floats.
constexpr int32_t kBlockFloats = 8;
// A vector instruction's repeat count and strides are 8-bit fields.
constexpr int32_t kMostRepeats = 255;
constexpr int32_t kMostStride = 255;

// A row's statistics lie at every second float, since WholeReduceMax writes to multiples of 8
// bytes.
constexpr int32_t kRowSpacing = 2;

enum class Reduction { kMax, kSum };
enum class Scaling { kSubtract, kMultiply };

template <Reduction kReduction>
__aicore__ inline void Combine(const Floats& to, const Floats& a, const Floats& b, int32_t count) {
  if constexpr (kReduction == Reduction::kMax) {
    AscendC::Max(to, a, b, count);
  } else {
    AscendC::Add(to, a, b, count);
  }
  AwaitVector();
}

// Reduces `count` rows in place to one, and merges that row into `total`. Halving the rows at each
// step keeps the rounding error of a sum small.
template <Reduction kReduction>
__aicore__ inline void FoldRows(const Floats& total, const Floats& rows, int32_t count,
                                int32_t width) {
  while (count > 1) {
    const int32_t kept = Pieces(count, 2);
    Combine<kReduction>(rows, rows, rows[int64_t{kept} * width], (count - kept) * width);
    count = kept;
  }
  Combine<kReduction>(total, total, rows, width);
}

template <Scaling kScaling>
__aicore__ inline void Scale(const Floats& values, const Floats& by, int32_t lanes, int32_t repeats,
                             int32_t values_step, int32_t by_block_step, int32_t by_step) {
  const auto step = static_cast<uint8_t>(values_step);
  const AscendC::BinaryRepeatParams strides(1, 1, static_cast<uint8_t>(by_block_step), step, step,
                                            static_cast<uint8_t>(by_step));
  const auto mask = static_cast<uint64_t>(lanes);
  if constexpr (kScaling == Scaling::kSubtract) {
    AscendC::Sub(values, values, by, mask, static_cast<uint8_t>(repeats), strides);
  } else {
    AscendC::Mul(values, values, by, mask, static_cast<uint8_t>(repeats), strides);
  }
}

// Whether an instruction's repeats should run down a tile and not along a row. Running down takes
// fewer instructions for a tall tile, but the row's width must fit the stride field.
__aicore__ inline bool RepeatsRunDown(const Tile& tile) {
  return tile.rows >= Pieces(tile.columns, kLanes) && tile.width <= kMostStride * kBlockFloats;
}

// Calls visit(row, column, lanes, repeats, down) for instructions that together cover the tile.
template <typename Visit>
__aicore__ inline void CoverTile(const Tile& tile, const Visit& visit) {
  if (RepeatsRunDown(tile)) {
    for (int32_t row = 0; row < tile.rows; row += kMostRepeats) {
      for (int32_t column = 0; column < tile.columns; column += kLanes) {
        visit(row, column, Least(kLanes, tile.columns - column),
              Least(kMostRepeats, tile.rows - row), true);
      }
    }
  } else {
    const int32_t whole = tile.columns / kLanes * kLanes;
    for (int32_t row = 0; row < tile.rows; ++row) {
      for (int32_t column = 0; column < whole; column += kMostRepeats * kLanes) {
        visit(row, column, kLanes, Least(kMostRepeats, (whole - column) / kLanes), false);
      }
      if (whole < tile.columns) visit(row, whole, tile.columns - whole, 1, false);
    }
  }
  AwaitVector();
}

// A visitor for CoverTile that subtracts `by` from a tile, or multiplies the tile by `by`. `by`
// holds a value for each column, or a block of eight equal values for each row.
template <Scaling kScaling, bool kByColumn>
struct ScaleVisit {
  __aicore__ inline void operator()(int32_t row, int32_t column, int32_t lanes, int32_t repeats,
                                    bool down) const {
    const int32_t step = (down ? width : kLanes) / kBlockFloats;
    const Floats part = values[row * width + column];
    if constexpr (kByColumn) {
      Scale<kScaling>(part, by[column], lanes, repeats, step, 1, down ? 0 : step);
    } else {
      Scale<kScaling>(part, by[int64_t{row} * kRowSpacing * kBlockFloats], lanes, repeats, step, 0,
                      down ? kRowSpacing : 0);
    }
  }

  const Floats& values;
  const Floats& by;
  int32_t width;
};

// A visitor for CoverTile that reduces each run of 64 columns of each row into partials[run][row].
template <Reduction kReduction>
struct ReduceVisit {
  __aicore__ inline void operator()(int32_t row, int32_t column, int32_t lanes, int32_t repeats,
                                    bool down) const {
    const Floats to = partials[column / kLanes * lines + row * kRowSpacing];
    const Floats from = values[row * width + column];
    const int32_t to_step = down ? kRowSpacing : lines;
    const int32_t from_step = (down ? width : kLanes) / kBlockFloats;
    if constexpr (kReduction == Reduction::kMax) {
      AscendC::WholeReduceMax(to, from, lanes, repeats, to_step, 1, from_step,
                              AscendC::ReduceOrder::ORDER_ONLY_VALUE);
    } else {
      AscendC::WholeReduceSum(to, from, lanes, repeats, to_step, 1, from_step);
    }
  }

  const Floats& partials;
  const Floats& values;
  int32_t width;
  int32_t lines;
};

// Merges each line's reduction into its element of `total`, which has `lines` elements.
template <Reduction kReduction, bool kColumns>
__aicore__ inline void ReduceLines(const Floats& total, const Floats& values, const Tile& tile,
                                   int32_t lines, const Floats& scratch) {
  if constexpr (kColumns) {
    const int32_t kept = Pieces(tile.rows, 2);
    const int32_t paired = (tile.rows - kept) * tile.width;
    if (paired > 0)
      Combine<kReduction>(scratch, values, values[int64_t{kept} * tile.width], paired);
    if (tile.rows % 2 == 1) Convert(scratch[paired], values[paired], tile.width);
    FoldRows<kReduction>(total, scratch, kept, tile.width);
  } else {
    CoverTile(tile, ReduceVisit<kReduction>{scratch, values, tile.width, lines});
    FoldRows<kReduction>(total, scratch, Pieces(tile.columns, kLanes), lines);
  }
}

// Subtracts each line's element of `by` from the whole line, or multiplies the line by the element.
template <Scaling kScaling, bool kColumns>
__aicore__ inline void ScaleLines(const Floats& values, const Floats& by, const Tile& tile,
                                  const Floats& scratch) {
  if constexpr (!kColumns) {
    AscendC::Brcb(scratch, by, static_cast<uint8_t>(Pieces(tile.rows * kRowSpacing, kBlockFloats)),
                  AscendC::BrcbRepeatParams(1, kBlockFloats));
    AwaitVector();
  }
  CoverTile(tile, ScaleVisit<kScaling, kColumns>{values, kColumns ? by : scratch, tile.width});
}

}  // namespace tiletune::npu
