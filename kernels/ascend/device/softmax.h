// The six softmax templates, which run on the vector cores and compute in f32.
#pragma once

#include "line_ops.h"

namespace tiletune::npu {

template <int32_t kInputDtype, int32_t kOutputDtype>
struct SoftmaxVariant {
  static constexpr int32_t kInput = kInputDtype;
  static constexpr int32_t kOutput = kOutputDtype;
};

// Keeps the maximum and the sum of each line of a tile while the tile's chunks go by. A line is a
// column if `kColumns`, and otherwise a row.
template <bool kColumns>
class LineStatistics {
 public:
  __aicore__ inline LineStatistics(TPipe& pipe, const TiletuneSoftmax& plan) : lines_(plan.lines) {
    max_ = buffer_.Init(pipe, 3 * lines_ + plan.scratch_elements);
    sum_ = max_[lines_];
    spare_ = sum_[lines_];
    scratch_ = spare_[lines_];
  }

  // Each maximum starts at the lowest finite float, so that a masked element gives exp(-inf) and
  // never exp(inf - inf).
  __aicore__ inline void Reset() {
    constexpr float kLowest = -3.40282347e+38F;
    AscendC::Duplicate(max_, kLowest, lines_);
    AscendC::Duplicate(sum_, 0.0F, lines_);
    AwaitVector();
  }

  __aicore__ inline void AddToMax(const Floats& values, const Tile& tile) {
    ReduceLines<Reduction::kMax, kColumns>(max_, values, tile, lines_, scratch_);
  }

  // Updates each line's maximum, and rescales the line's sum so far to the new maximum.
  __aicore__ inline void AddToMaxOnline(const Floats& values, const Tile& tile) {
    Convert(spare_, max_, lines_);
    AddToMax(values, tile);
    AscendC::Sub(spare_, spare_, max_, lines_);
    AwaitVector();
    AscendC::Exp(spare_, spare_, lines_);
    AwaitVector();
    AscendC::Mul(sum_, sum_, spare_, lines_);
    AwaitVector();
  }

  __aicore__ inline void Exponentiate(const Floats& values, const Tile& tile) {
    ScaleLines<Scaling::kSubtract, kColumns>(values, max_, tile, scratch_);
    AscendC::Exp(values, values, tile.rows * tile.width);
    AwaitVector();
  }

  __aicore__ inline void AddToSum(const Floats& exps, const Tile& tile) {
    ReduceLines<Reduction::kSum, kColumns>(sum_, exps, tile, lines_, scratch_);
  }

  // Replaces each sum by its reciprocal. Only a line that is all -inf sums to less than 1, so
  // raising the sums to 1 makes such a line zeros and changes no other line.
  __aicore__ inline void InvertSum() {
    AscendC::Maxs(sum_, sum_, 1.0F, lines_);
    AscendC::Duplicate(spare_, 1.0F, lines_);
    AwaitVector();
    AscendC::Div(sum_, spare_, sum_, lines_);
    AwaitVector();
  }

  __aicore__ inline void Normalise(const Floats& exps, const Tile& tile) {
    ScaleLines<Scaling::kMultiply, kColumns>(exps, sum_, tile, scratch_);
  }

  __aicore__ inline void SoftmaxOfWholeLines(const Floats& values, const Tile& tile) {
    Reset();
    AddToMax(values, tile);
    Exponentiate(values, tile);
    AddToSum(values, tile);
    InvertSum();
    Normalise(values, tile);
  }

 private:
  int32_t lines_;
  Scratch<float> buffer_;
  Floats max_, sum_, spare_, scratch_;
};

// One vector core's range of tiles, and the buffers that every softmax template needs.
template <typename Variant>
struct SoftmaxCore {
  using Input = TypeOf<Variant::kInput>;
  using Output = TypeOf<Variant::kOutput>;

  __aicore__ inline SoftmaxCore(TPipe& pipe, const TiletuneSoftmax& plan, int64_t tiles)
      : first_tile(tiles * AscendC::GetBlockIdx() / plan.block_dim),
        end_tile(tiles * (AscendC::GetBlockIdx() + 1) / plan.block_dim) {
    loader.Init(pipe, plan.buffers, plan.tile_elements * sizeof(Input));
    storer.Init(pipe, plan.buffers, plan.tile_elements * sizeof(Output));
    values = buffer.Init(pipe, plan.tile_elements);
  }

  int64_t first_tile, end_tile;
  Loader loader;
  Storer storer;
  Scratch<float> buffer;
  Floats values;
};

// Implements every softmax template but small-R: tiles of rows (AR) or columns (ARA), read in
// chunks along the axis.
template <typename Variant, bool kColumns>
class ChunkedSoftmax {
 public:
  __aicore__ inline ChunkedSoftmax(TPipe& pipe, const TiletuneSoftmax& plan, GM_ADDR x, GM_ADDR y)
      : plan_(plan),
        x_(x),
        y_(y),
        core_(pipe, plan, static_cast<int64_t>(kColumns ? plan.a1 : 1) * plan.a_tiles),
        statistics_(pipe, plan) {}

  __aicore__ inline void Run() {
    for (int64_t tile = core_.first_tile; tile < core_.end_tile; ++tile) {
      const int64_t first_line = tile % plan_.a_tiles * plan_.tile_a;
      lines_ = static_cast<int32_t>(
          Least<int64_t>(plan_.tile_a, (kColumns ? plan_.a0 : plan_.a1) - first_line));
      start_ =
          kColumns ? tile / plan_.a_tiles * plan_.r * plan_.a0 + first_line : first_line * plan_.r;
      if (plan_.softmax_template == (kColumns ? TILETUNE_ARA_FULL_LOAD : TILETUNE_AR_FULL_LOAD)) {
        statistics_.SoftmaxOfWholeLines(core_.values, Load(0));
        Store(0);
      } else {
        GatherStatistics(plan_.softmax_template == TILETUNE_ARA_ONLINE);
        WriteChunks();
      }
    }
  }

 private:
  using Core = SoftmaxCore<Variant>;

  __aicore__ inline void GatherStatistics(bool online) {
    statistics_.Reset();
    for (int32_t chunk = 0; !online && chunk < plan_.r_chunks; ++chunk) {
      statistics_.AddToMax(core_.values, Load(chunk));
    }
    for (int32_t chunk = 0; chunk < plan_.r_chunks; ++chunk) {
      const Tile tile = Load(chunk);
      if (online) statistics_.AddToMaxOnline(core_.values, tile);
      statistics_.Exponentiate(core_.values, tile);
      statistics_.AddToSum(core_.values, tile);
    }
    statistics_.InvertSum();
  }

  __aicore__ inline void WriteChunks() {
    for (int32_t chunk = 0; chunk < plan_.r_chunks; ++chunk) {
      const Tile tile = Load(chunk);
      statistics_.Exponentiate(core_.values, tile);
      statistics_.Normalise(core_.values, tile);
      Store(chunk);
    }
  }

  __aicore__ inline Tile TileOf(int32_t chunk) const {
    const int32_t length = Least(plan_.tile_r, plan_.r - chunk * plan_.tile_r);
    return {kColumns ? length : lines_, kColumns ? lines_ : length, plan_.width};
  }

  __aicore__ inline int64_t OffsetOf(int32_t chunk) const {
    return start_ + static_cast<int64_t>(chunk) * plan_.tile_r * plan_.a0;
  }

  __aicore__ inline int64_t Stride() const { return kColumns ? plan_.a0 : plan_.r; }

  __aicore__ inline Tile Load(int32_t chunk) {
    const Tile tile = TileOf(chunk);
    core_.loader.Load(core_.values, At<typename Core::Input>(x_, OffsetOf(chunk)), Stride(), tile);
    return tile;
  }

  __aicore__ inline void Store(int32_t chunk) {
    core_.storer.Store(At<typename Core::Output>(y_, OffsetOf(chunk)), Stride(), core_.values,
                       TileOf(chunk));
  }

  const TiletuneSoftmax& plan_;
  GM_ADDR x_;
  GM_ADDR y_;
  Core core_;
  LineStatistics<kColumns> statistics_;
  int64_t start_ = 0;
  int32_t lines_ = 0;
};

// Fills `offsets` with the byte offsets by which a gather transposes a matrix into `rows` by
// `columns`. Element j of the result is element j * rows - (j / columns) * (rows * columns - 1) of
// the source. `spare` and `other` are overwritten.
__aicore__ inline void MakeTransposition(const LocalTensor<int32_t>& offsets, int32_t rows,
                                         int32_t columns, const Floats& spare,
                                         const Floats& other) {
  constexpr int32_t kBytes = sizeof(float);
  const int32_t count = rows * columns;
  const LocalTensor<int32_t> row = other.ReinterpretCast<int32_t>();
  AscendC::CreateVecIndex(offsets, 0, count);
  // j / columns is computed in floats from j + 0.5, so that a rounding error cannot change the
  // floor.
  AscendC::CreateVecIndex(spare, 0.5F, count);
  AwaitVector();
  AscendC::Muls(offsets, offsets, rows * kBytes, count);
  AscendC::Muls(spare, spare, 1.0F / static_cast<float>(columns), count);
  AwaitVector();
  AscendC::Cast(row, spare, AscendC::RoundMode::CAST_FLOOR, count);
  AwaitVector();
  AscendC::Muls(row, row, (1 - count) * kBytes, count);
  AwaitVector();
  AscendC::Add(offsets, offsets, row, count);
  AwaitVector();
}

// The small-R template. Short rows would leave most vector lanes idle, so each tile is transposed
// and its rows are treated as columns.
template <typename Variant>
__global__ __vector__ void SoftmaxOfShortRows(GM_ADDR x, GM_ADDR y, TiletuneSoftmax plan) {
  using Core = SoftmaxCore<Variant>;
  TPipe pipe;
  Core core(pipe, plan, plan.a_tiles);
  LineStatistics<true> statistics(pipe, plan);
  Scratch<float> columns_buffer;
  Scratch<int32_t> offsets_buffer;
  const Floats columns = columns_buffer.Init(pipe, plan.tile_elements);
  const LocalTensor<int32_t> to_columns = offsets_buffer.Init(pipe, 2 * plan.tile_elements);
  const LocalTensor<int32_t> to_rows = to_columns[plan.tile_elements];
  MakeTransposition(to_columns, plan.r, plan.width, core.values, columns);
  MakeTransposition(to_rows, plan.width, plan.r, core.values, columns);

  for (int64_t tile = core.first_tile; tile < core.end_tile; ++tile) {
    const int64_t first_row = tile * plan.tile_a;
    const auto rows = static_cast<int32_t>(Least<int64_t>(plan.tile_a, plan.a1 - first_row));
    const Tile run{1, rows * plan.r, PaddedRow(rows * plan.r)};
    core.loader.Load(core.values, At<typename Core::Input>(x, first_row * plan.r), 0, run);
    AscendC::Gather(columns, core.values, to_columns.ReinterpretCast<uint32_t>(), 0,
                    plan.tile_elements);
    AwaitVector();
    statistics.SoftmaxOfWholeLines(columns, Tile{plan.r, rows, plan.width});
    AscendC::Gather(core.values, columns, to_rows.ReinterpretCast<uint32_t>(), 0, run.width);
    AwaitVector();
    core.storer.Store(At<typename Core::Output>(y, first_row * plan.r), 0, core.values, run);
  }
}

template <typename Variant>
__global__ __vector__ void SoftmaxOfRows(GM_ADDR x, GM_ADDR y, TiletuneSoftmax plan) {
  TPipe pipe;
  ChunkedSoftmax<Variant, false>(pipe, plan, x, y).Run();
}

template <typename Variant>
__global__ __vector__ void SoftmaxOfColumns(GM_ADDR x, GM_ADDR y, TiletuneSoftmax plan) {
  TPipe pipe;
  ChunkedSoftmax<Variant, true>(pipe, plan, x, y).Run();
}

template <typename Variant>
void LaunchSoftmax(const TiletuneSoftmax& plan, const TiletuneBuffers& buffers, void* stream) {
  if (plan.softmax_template == TILETUNE_AR_SMALL_R) {
    TILETUNE_LAUNCH(Vector, SoftmaxOfShortRows<Variant>, plan.block_dim, stream, buffers.input,
                    buffers.output, plan);
  } else if (plan.a0 == 1) {
    TILETUNE_LAUNCH(Vector, SoftmaxOfRows<Variant>, plan.block_dim, stream, buffers.input,
                    buffers.output, plan);
  } else {
    TILETUNE_LAUNCH(Vector, SoftmaxOfColumns<Variant>, plan.block_dim, stream, buffers.input,
                    buffers.output, plan);
  }
}

}  // namespace tiletune::npu
