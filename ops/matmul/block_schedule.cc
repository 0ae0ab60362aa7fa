#include "ops/matmul/block_schedule.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/matmul/shape.h"

namespace tiletune {

BlockSchedule::BlockSchedule(const MatmulShape& shape, const v1::MatmulTiling& tiling)
    : m_(shape.m),
      n_(shape.n),
      k_(shape.k),
      block_m_(tiling.single_core_m()),
      block_n_(tiling.single_core_n()),
      block_k_(tiling.single_core_k()),
      grid_m_(CeilDiv(m_, block_m_)),
      grid_n_(CeilDiv(n_, block_n_)),
      band_rows_(tiling.group_m() > 0 ? std::min<int64_t>(tiling.group_m(), grid_m_) : grid_m_),
      tiles_(shape.batch * grid_m_ * grid_n_),
      slices_(CeilDiv(k_, block_k_)) {
  if (tiling.schedule() == v1::SCHEDULE_SPLIT_K) split_tiles_ = tiles_;
  if (tiling.schedule() == v1::SCHEDULE_STREAM_K) split_tiles_ = tiles_ % tiling.used_cores();
}

Block BlockSchedule::Tile(int64_t tile) const {
  const int64_t in_product = tile % tiles_per_product();
  const int64_t first_row = in_product / (band_rows_ * grid_n_) * band_rows_;
  const int64_t rows = std::min(band_rows_, grid_m_ - first_row);
  const int64_t in_band = in_product - first_row * grid_n_;
  const int64_t m0 = (first_row + in_band % rows) * block_m_;
  const int64_t n0 = in_band / rows * block_n_;
  return {.batch_item = tile / tiles_per_product(),
          .m0 = m0,
          .n0 = n0,
          .k0 = 0,
          .m = std::min(block_m_, m_ - m0),
          .n = std::min(block_n_, n_ - n0),
          .k = k_};
}

Block BlockSchedule::Item(int64_t item) const {
  if (item < whole_tiles()) return Tile(item);
  const int64_t index = item - whole_tiles();
  Block block = Tile(whole_tiles() + index % split_tiles_);
  block.k0 = index / split_tiles_ * block_k_;
  block.k = std::min(block_k_, k_ - block.k0);
  return block;
}

}  // namespace tiletune
