#include "kernels/cpu/softmax/kernel.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/simd/ops.h"
#include "ops/operands.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"

namespace tiletune::cpu {
namespace {

// The longest column that a plain f32 sum adds accurately enough. Longer columns use a compensated
// sum, which is slower.
constexpr int64_t kShortColumn = 64;

struct SoftmaxPlan {
  SoftmaxPlan(const v1::Softmax& softmax, v1::SoftmaxTiling chosen)
      : shape(softmax), tiling(std::move(chosen)), layout(shape, tiling) {}

  SoftmaxShape shape;
  v1::SoftmaxTiling tiling;
  SoftmaxLayout layout;
  Element in = ElementOf(shape.dtype);
  Element out = ElementOf(shape.out_dtype);
  int64_t in_bytes = ElementBytes(shape.dtype);
  int64_t out_bytes = ElementBytes(shape.out_dtype);
  const SoftmaxOps& ops = SoftmaxOpsForHost();
  const CopyOps& copy_ops = CopyOpsForHost();
};

// The maximum of the chunks seen so far, and the sum of exp(x - max) over them.
struct RunningSum {
  void Add(float chunk_max, double chunk_sum) {
    if (chunk_max > max) {
      if (sum != 0) sum *= std::exp(double{max} - chunk_max);
      max = chunk_max;
    } else if (chunk_max < max) {
      chunk_sum *= std::exp(double{chunk_max} - max);
    }
    sum += chunk_sum;
  }

  float max = std::numeric_limits<float>::lowest();
  double sum = 0;
};

// Computes one core's tiles of a softmax, under any template.
class TileComputer {
 public:
  TileComputer(const SoftmaxPlan& plan, const Operands& operands, float* workspace, int core)
      : plan_(plan),
        shape_(plan.shape),
        ops_(plan.ops),
        x_(static_cast<const std::byte*>(operands.input)),
        y_(static_cast<std::byte*>(operands.output)),
        tile_a_(plan.tiling.tile_a()),
        tile_r_(plan.tiling.tile_r()),
        masked_(operands.nan_if_masked ? std::numeric_limits<float>::quiet_NaN() : 0),
        shared_(workspace) {
    float* scratch = workspace + plan.layout.shared + core * plan.layout.per_core();
    const int64_t width = plan.layout.width;
    state_ = {.max = scratch, .sum = scratch + width, .sum_error = scratch + 2 * width};
    new_max_ = scratch + 3 * width;
    exps_ = scratch + SoftmaxLayout::kStatisticsArrays * width;
    staging_ = exps_ + plan.layout.exps;
    piece_maxima_ = staging_ + plan.layout.staging;
  }

  void Compute(int64_t tile) {
    switch (plan_.tiling.template_()) {
      case v1::SOFTMAX_TEMPLATE_AR_SMALL_R:
        return SmallRows(tile);
      case v1::SOFTMAX_TEMPLATE_AR_FULL_LOAD:
        return WholeRows(tile);
      case v1::SOFTMAX_TEMPLATE_AR_RECOMPUTE:
        return RecomputedRow(tile);
      case v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW:
        return SumChunk(tile);
      default:
        return Strip(tile);
    }
  }

  // The second half of the split-row template, once every core has summed its chunks.
  void FinishChunk(int64_t tile) {
    const int64_t chunks = CeilDiv(shape_.r, tile_r_);
    const int64_t row = tile / chunks;
    if (std::exchange(summed_row_, row) != row) {
      row_sum_ = {};
      for (int64_t i = row * chunks; i < (row + 1) * chunks; ++i) {
        row_sum_.Add(shared_[2 * i], shared_[2 * i + 1]);
      }
    }
    const auto [offset, n] = ChunkOf(tile);
    const float scale = Reciprocal(row_sum_.sum);
    if (plan_.out == kF32) {
      const auto factor = static_cast<float>(std::exp(double{shared_[2 * tile]} - row_sum_.max));
      ops_.row_scale[kF32](FloatsAt(offset), n, factor * scale, Y(offset));
    } else {
      ops_.row_exp_scale[plan_.in][plan_.out](X(offset), n, row_sum_.max, scale, Y(offset));
    }
  }

 private:
  float Reciprocal(double sum) const { return sum == 0 ? masked_ : static_cast<float>(1 / sum); }

  const std::byte* X(int64_t offset) const { return x_ + offset * plan_.in_bytes; }
  std::byte* Y(int64_t offset) const { return y_ + offset * plan_.out_bytes; }
  float* FloatsAt(int64_t offset) const { return reinterpret_cast<float*>(Y(offset)); }

  // The prefetch distance in bytes for `elements` input elements, or 0 without double buffering.
  int64_t Ahead(int64_t elements) const {
    return plan_.tiling.double_buffer() ? elements * plan_.in_bytes : 0;
  }

  // The sum of exp(x - max) along a piece of a row, while prefetching `distance` elements ahead.
  double SumPiece(int64_t offset, int64_t n, float max, float* exps, int64_t distance) const {
    return ops_.row_exp_sum[plan_.in](X(offset), n, max, exps, Ahead(distance));
  }

  Region ExpsRegion(int64_t columns) const {
    return {.data = reinterpret_cast<const std::byte*>(exps_),
            .stride = plan_.layout.width,
            .rows = shape_.r,
            .columns = columns};
  }

  void SmallRows(int64_t tile) {
    const int64_t r = shape_.r;
    const int64_t offset = tile * tile_a_ * r;
    const int64_t rows = std::min(tile_a_, shape_.a1 - tile * tile_a_);
    const int64_t width = plan_.layout.width;
    plan_.copy_ops.transpose[plan_.in]({.data = X(offset), .stride = r, .rows = rows, .columns = r},
                                       exps_, width);
    const Region columns = ExpsRegion(rows);
    if (r <= kShortColumn) {
      // The padding is zeroed, as stale subnormals there would slow the arithmetic.
      const int64_t padding = RoundUp(rows, kLineFloats) - rows;
      for (int64_t i = 0; padding > 0 && i < r; ++i)
        std::fill_n(exps_ + i * width + rows, padding, 0.0F);
      ops_.short_columns(exps_, width, r, rows, X(offset + rows * r), Ahead(1), masked_);
    } else {
      ops_.reset_columns(state_, rows);
      ops_.column_max[kF32](columns, state_.max);
      ops_.column_exp_sum[kF32](columns, state_, exps_, width, 0);
      ops_.invert_sums(state_, rows, masked_);
      ops_.column_scale[kF32](columns, state_.sum, reinterpret_cast<std::byte*>(exps_), width);
    }
    plan_.copy_ops.transpose[kF32](columns, plan_.out == kF32 ? FloatsAt(offset) : staging_, r);
    if (plan_.out != kF32) ops_.row_scale[plan_.out](staging_, rows * r, 1, Y(offset));
  }

  // The full-load template. Each pass covers all rows of the tile before the next pass starts, so
  // that the processor overlaps the rows' reductions.
  void WholeRows(int64_t tile) {
    const int64_t r = shape_.r;
    const int64_t offset = tile * tile_a_ * r;
    const int64_t rows = std::min(tile_a_, shape_.a1 - tile * tile_a_);
    float* exps = plan_.out == kF32 ? FloatsAt(offset) : exps_;
    if (plan_.layout.piece_maxima > 0) {
      for (int64_t i = 0; i < rows; ++i) LongRow(offset + i * r, exps + i * r);
      return;
    }
    for (int64_t i = 0; i < rows; ++i) state_.max[i] = ops_.row_max[plan_.in](X(offset + i * r), r);
    for (int64_t i = 0; i < rows; ++i) {
      state_.sum[i] =
          Reciprocal(SumPiece(offset + i * r, r, state_.max[i], exps + i * r, rows * r));
    }
    for (int64_t i = 0; i < rows; ++i) {
      ops_.row_scale[plan_.out](exps + i * r, r, state_.sum[i], Y(offset + i * r));
    }
  }

  // The softmax of a row that outgrows L1. Each piece is exponentiated while it is in L1, against
  // the largest element so far. The scaling pass corrects each piece to the row's true maximum, and
  // runs backwards to start with the pieces that are still in the cache.
  void LongRow(int64_t offset, float* exps) {
    constexpr int64_t kPiece = SoftmaxLayout::kPiece;
    const auto length = [&](int64_t done) { return std::min(kPiece, shape_.r - done); };
    RunningSum total;
    for (int64_t done = 0; done < shape_.r; done += kPiece) {
      const float max = std::max(total.max, ops_.row_max[plan_.in](X(offset + done), length(done)));
      piece_maxima_[done / kPiece] = max;
      total.Add(max, SumPiece(offset + done, length(done), max, exps + done, kPiece));
    }
    for (int64_t done = RoundDown(shape_.r - 1, kPiece); done >= 0; done -= kPiece) {
      const double shift = double{piece_maxima_[done / kPiece]} - total.max;
      const auto factor = shift == 0 ? 1 : static_cast<float>(std::exp(shift));
      ops_.row_scale[plan_.out](exps + done, length(done), factor * Reciprocal(total.sum),
                                Y(offset + done));
    }
  }

  void RecomputedRow(int64_t row) {
    const int64_t offset = row * shape_.r;
    RunningSum total;
    for (int64_t done = 0; done < shape_.r; done += tile_r_) {
      const int64_t n = std::min(tile_r_, shape_.r - done);
      const float max = std::max(total.max, ops_.row_max[plan_.in](X(offset + done), n));
      total.Add(max, SumPiece(offset + done, n, max, nullptr, n));
    }
    ops_.row_exp_scale[plan_.in][plan_.out](X(offset), shape_.r, total.max, Reciprocal(total.sum),
                                            Y(offset));
  }

  // The offset and the length, in elements, of the chunk of a split row that a tile covers.
  std::pair<int64_t, int64_t> ChunkOf(int64_t tile) const {
    const int64_t chunks = CeilDiv(shape_.r, tile_r_);
    const int64_t start = tile % chunks * tile_r_;
    return {tile / chunks * shape_.r + start, std::min(tile_r_, shape_.r - start)};
  }

  void SumChunk(int64_t tile) {
    const auto [offset, n] = ChunkOf(tile);
    const float max = ops_.row_max[plan_.in](X(offset), n);
    shared_[2 * tile] = max;
    shared_[2 * tile + 1] = static_cast<float>(
        SumPiece(offset, n, max, plan_.out == kF32 ? FloatsAt(offset) : nullptr, n));
  }

  int64_t StripOffset(int64_t tile) const {
    const int64_t strips = CeilDiv(shape_.a0, tile_a_);
    return tile / strips * shape_.r * shape_.a0 + tile % strips * tile_a_;
  }

  void Strip(int64_t tile) {
    const int64_t offset = StripOffset(tile);
    const int64_t columns = std::min(tile_a_, shape_.a0 - offset % shape_.a0);
    const Region strip = {
        .data = X(offset), .stride = shape_.a0, .rows = shape_.r, .columns = columns};
    const v1::SoftmaxTemplate algorithm = plan_.tiling.template_();
    const bool keeps_exps = algorithm == v1::SOFTMAX_TEMPLATE_ARA_FULL_LOAD;
    ops_.reset_columns(state_, columns);
    if (algorithm == v1::SOFTMAX_TEMPLATE_ARA_ONLINE) {
      SumOnline(offset, strip);
    } else {
      ops_.column_max[plan_.in](strip, state_.max);
      ops_.column_exp_sum[plan_.in](strip, state_, keeps_exps ? exps_ : nullptr, plan_.layout.width,
                                    Ahead(StripOffset(tile + 1) - offset));
    }
    ops_.invert_sums(state_, columns, masked_);
    if (keeps_exps) {
      ops_.column_scale[plan_.out](ExpsRegion(columns), state_.sum, Y(offset), shape_.a0);
    } else {
      ops_.column_exp_scale[plan_.in][plan_.out](strip, state_.max, state_.sum, Y(offset));
    }
  }

  void SumOnline(int64_t offset, Region chunk) {
    std::copy_n(state_.max, RoundUp(chunk.columns, kLineFloats), new_max_);
    for (int64_t done = 0; done < shape_.r; done += tile_r_) {
      chunk.data = X(offset + done * shape_.a0);
      chunk.rows = std::min(tile_r_, shape_.r - done);
      ops_.column_max[plan_.in](chunk, new_max_);
      ops_.raise_max(state_, new_max_, chunk.columns);
      ops_.column_exp_sum[plan_.in](chunk, state_, nullptr, 0, Ahead(tile_r_ * shape_.a0));
    }
  }

  const SoftmaxPlan& plan_;
  const SoftmaxShape& shape_;
  const SoftmaxOps& ops_;
  const std::byte* x_;
  std::byte* y_;
  int64_t tile_a_, tile_r_;
  float masked_;   // The scale of a fully masked line, whose sum is zero.
  float* shared_;  // The maximum and the sum of each chunk of a split row.
  ColumnState state_;
  float* new_max_;
  float* exps_;
  float* staging_;
  float* piece_maxima_;
  int64_t summed_row_ = -1;
  RunningSum row_sum_;
};

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const v1::Problem& problem, const SoftmaxPlan& plan)
      : Kernel(problem, plan.layout.total()), plan_(plan) {}

 private:
  void Launch(const Operands& operands, float* workspace, ThreadPool& pool) const override {
    const int cores = plan_.tiling.used_cores();
    const int64_t tiles = TileCount(plan_.shape, plan_.tiling);
    const auto pass = [&](void (TileComputer::*step)(int64_t)) {
      pool.Run(cores, [&](int core) {
        TileComputer computer(plan_, operands, workspace, core);
        const int64_t end = tiles * (core + 1) / cores;
        for (int64_t tile = tiles * core / cores; tile < end; ++tile) (computer.*step)(tile);
      });
    };
    pass(&TileComputer::Compute);
    if (plan_.tiling.template_() == v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW)
      pass(&TileComputer::FinishChunk);
  }

  SoftmaxPlan plan_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSoftmaxKernel(const v1::Problem& problem,
                                          const v1::SoftmaxTiling& tiling) {
  return std::make_unique<SoftmaxKernel>(problem, SoftmaxPlan(problem.softmax(), tiling));
}

}  // namespace tiletune::cpu
