// Turns sums into C on a vector core: adds slices in a fixed order, then scales, bias,
// activation and cast.
#pragma once

#include "scheduler.h"
#include "transfer.h"

namespace tiletune::npu {

// A piece is the part of a box that UB holds at once. Epilogue's five buffers of a piece, a row of
// bias and a row of scales take 168 KiB, of the 184 KiB that the 910B leaves to a kernel.
constexpr int32_t kPieceElements = 8192;
constexpr int32_t kPieceColumns = 1024;

// Where the sums for a box of C lie in global memory. `offset`, `stride` (between rows) and
// `slice_step` (between slices) count elements.
struct Sums {
  GM_ADDR start;
  int64_t offset;
  int64_t stride;
  int32_t slices;
  int64_t slice_step;
};

// The f32 scales of a W8A8 product. `token` is null if it has none for its rows.
struct Scales {
  GM_ADDR channel;
  GM_ADDR token;
};

template <typename Variant, int32_t kSource>
class Epilogue {
 public:
  // `bias` is null if the problem has no bias, or if the cube has added the bias already.
  __aicore__ inline Epilogue(TPipe& pipe, const TiletuneMatmul& plan, GM_ADDR bias, GM_ADDR c,
                             const Scales& scales = Scales{})
      : plan_(plan), bias_(bias), c_(c), scales_(scales) {
    loader_.Init(pipe, 2, kPieceElements * sizeof(Sum));
    storer_.Init(pipe, 2, kPieceElements * sizeof(Sum));
    sum_ = sum_buffer_.Init(pipe, kPieceElements);
    bias_row_ = bias_buffer_.Init(pipe, kPieceColumns);
    if constexpr (Variant::kScaled) scale_row_ = scale_buffer_.Init(pipe, kPieceColumns);
  }

  // Writes part number `share` of `shares` about equal parts of a box to C. A part may be empty.
  __aicore__ inline void Finish(const Box& box, const Sums& sums, int32_t share, int32_t shares) {
    const int32_t row_shares = Least(shares, box.m);
    const int32_t column_shares = shares / row_shares;
    const int64_t row_share = share % row_shares;
    const int64_t column_share = share / row_shares;
    const int64_t units = Pieces(box.n, kRowUnit);
    const int64_t end_row = box.m * (row_share + 1) / row_shares;
    const auto end_column =
        Least<int64_t>(units * (column_share + 1) / column_shares * kRowUnit, box.n);
    for (int64_t column = units * column_share / column_shares * kRowUnit; column < end_column;
         column += kPieceColumns) {
      Tile tile{};
      tile.columns = static_cast<int32_t>(Least<int64_t>(kPieceColumns, end_column - column));
      tile.width = PaddedRow(tile.columns);
      tile.rows = 1;
      if (bias_ != nullptr) {
        loader_.Load(bias_row_, At<TypeOf<Variant::kBias>>(bias_, box.n0 + column), 0, tile);
      }
      if constexpr (Variant::kScaled) {
        loader_.Load(scale_row_, At<float>(scales_.channel, box.n0 + column), 0, tile);
      }
      for (int64_t row = box.m * row_share / row_shares; row < end_row; row += tile.rows) {
        tile.rows =
            static_cast<int32_t>(Least<int64_t>(kPieceElements / tile.width, end_row - row));
        AddSlices(sums, sums.offset + row * sums.stride + column, tile);
        const LocalTensor<Result> result =
            ScaleAndAddBias(box.batch_item * plan_.m + box.m0 + row, tile);
        Activate(result, tile.rows * tile.width);
        storer_.Store(At<Output>(c_, OffsetInC(plan_, box) + row * plan_.ldc + column), plan_.ldc,
                      result, tile);
      }
    }
  }

 private:
  using Source = TypeOf<kSource>;
  using Sum = TypeOf<Variant::kSum>;
  using Output = TypeOf<Variant::kOutput>;
  // The types in which the bias is added, and in which the activation is applied.
  using Bias = TypeOf<(Variant::kBias == TILETUNE_I32 ? TILETUNE_I32 : TILETUNE_F32)>;
  using Result = TypeOf<(Variant::kOutput == TILETUNE_I32 ? TILETUNE_I32 : TILETUNE_F32)>;

  __aicore__ inline void AddSlices(const Sums& sums, int64_t offset, const Tile& tile) {
    loader_.Load(sum_, At<Source>(sums.start, offset), sums.stride, tile);
    for (int32_t slice = 1; slice < sums.slices; ++slice) {
      LocalTensor<Sum> part =
          loader_.Fetch(At<Sum>(sums.start, offset + slice * sums.slice_step), sums.stride, tile);
      AscendC::Add(sum_, sum_, part, tile.rows * tile.width);
      AwaitVector();
      loader_.Release(part);
    }
  }

  // An i32 bias is added before the scales, and a float bias after them. `first_row` counts rows
  // over the whole batch. The result takes the place of the sums.
  __aicore__ inline LocalTensor<Result> ScaleAndAddBias(int64_t first_row, const Tile& tile) {
    const LocalTensor<Result> result = sum_.template ReinterpretCast<Result>();
    if constexpr (Variant::kBias == TILETUNE_I32) AddBias(sum_, tile);
    if constexpr (Variant::kScaled) {
      AscendC::Cast(result, sum_, AscendC::RoundMode::CAST_RINT, tile.rows * tile.width);
      AwaitVector();
      Scale(result, first_row, tile);
    }
    if constexpr (Variant::kBias != TILETUNE_I32) AddBias(result, tile);
    return result;
  }

  __aicore__ inline void Scale(const LocalTensor<float>& values, int64_t first_row,
                               const Tile& tile) {
    for (int32_t row = 0; row < tile.rows; ++row) {
      const int32_t start = row * tile.width;
      AscendC::Mul(values[start], values[start], scale_row_, tile.width);
    }
    AwaitVector();
    if (scales_.token == nullptr) return;
    const GlobalTensor<float> token = At<float>(scales_.token, first_row);
    for (int32_t row = 0; row < tile.rows; ++row) {
      const int32_t start = row * tile.width;
      AscendC::Muls(values[start], values[start], token.GetValue(row), tile.width);
    }
    AwaitVector();
  }

  __aicore__ inline void AddBias(const LocalTensor<Bias>& values, const Tile& tile) {
    if (bias_ == nullptr) return;
    for (int32_t row = 0; row < tile.rows; ++row) {
      AscendC::Add(values[row * tile.width], values[row * tile.width], bias_row_, tile.width);
    }
    AwaitVector();
  }

  __aicore__ inline void Activate(const LocalTensor<Result>& values, int32_t count) {
    if (plan_.activation == TILETUNE_RELU) AscendC::Relu(values, values, count);
    if constexpr (Variant::kOutput != TILETUNE_I32) {
      if (plan_.activation == TILETUNE_LEAKY_RELU) {
        AscendC::LeakyRelu(values, values, plan_.leaky_relu_slope, count);
      }
    }
    AwaitVector();
  }

  const TiletuneMatmul& plan_;
  GM_ADDR bias_;
  GM_ADDR c_;
  Scales scales_;
  Loader loader_;
  Storer storer_;
  Scratch<Sum> sum_buffer_;
  Scratch<Bias> bias_buffer_;
  Scratch<float> scale_buffer_;
  LocalTensor<Sum> sum_;
  LocalTensor<Bias> bias_row_;
  LocalTensor<float> scale_row_;
};

// Converts a bias to f32, for a bias of a type that the cube does not take.
template <int32_t kBias>
__global__ __vector__ void WidenBias(GM_ADDR bias, GM_ADDR widened, int32_t n) {
  TPipe pipe;
  Loader loader;
  Storer storer;
  Scratch<float> scratch;
  loader.Init(pipe, 1, kPieceElements * sizeof(float));
  storer.Init(pipe, 1, kPieceElements * sizeof(float));
  const LocalTensor<float> row = scratch.Init(pipe, kPieceElements);
  for (int64_t first = AscendC::GetBlockIdx() * kPieceElements; first < n;
       first += AscendC::GetBlockNum() * kPieceElements) {
    const auto columns = static_cast<int32_t>(Least<int64_t>(kPieceElements, n - first));
    const Tile tile{1, columns, PaddedRow(columns)};
    loader.Load(row, At<TypeOf<kBias>>(bias, first), 0, tile);
    storer.Store(At<float>(widened, first), 0, row, tile);
  }
}

// Returns the address of the bias in the type that the cube takes, or null without a bias. Runs on
// the host, and launches WidenBias into the workspace if the bias has another type.
template <typename Variant>
uint8_t* BiasForCube(const TiletuneMatmul& plan, const TiletuneBuffers& buffers,
                     [[maybe_unused]] void* stream) {
  if (plan.bias_dtype == 0) return nullptr;
  if constexpr (Variant::kBias == Variant::kCubeBias) {
    return buffers.bias;
  } else {
    const int32_t pieces = (plan.n - 1) / kPieceElements + 1;
    TILETUNE_LAUNCH(Vector, WidenBias<Variant::kBias>,
                    pieces < plan.vector_cores ? pieces : plan.vector_cores, stream, buffers.bias,
                    buffers.workspace, plan.n);
    return buffers.workspace;
  }
}

}  // namespace tiletune::npu
