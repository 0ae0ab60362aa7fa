#pragma once

#include <cstdint>

#include "ops/matmul/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// A box of a matmul's iteration space.
struct Block {
  int64_t batch_item = 0;
  int64_t m0 = 0, n0 = 0, k0 = 0;
  int64_t m = 0, n = 0, k = 0;
};

// Numbers the work of a matmul tiling. A tile is a block of C over all of K. The whole tiles come
// first, as one item each; the split tiles follow, as one item for each slice of K.
class BlockSchedule {
 public:
  // The tiling's sizes and core count must be positive.
  BlockSchedule(const MatmulShape& shape, const v1::MatmulTiling& tiling);

  int64_t grid_m() const { return grid_m_; }
  int64_t grid_n() const { return grid_n_; }
  int64_t band_rows() const { return band_rows_; }
  int64_t tiles_per_product() const { return grid_m_ * grid_n_; }
  int64_t tiles() const { return tiles_; }
  int64_t whole_tiles() const { return tiles_ - split_tiles_; }
  int64_t split_tiles() const { return split_tiles_; }
  int64_t slices() const { return slices_; }
  int64_t items() const { return whole_tiles() + split_tiles_ * slices_; }

  Block Tile(int64_t tile) const;
  Block Item(int64_t item) const;

  // The number of the work item that computes one slice of a split tile.
  int64_t SliceItem(int64_t tile, int64_t slice) const { return tile + slice * split_tiles_; }

 private:
  int64_t m_, n_, k_;
  int64_t block_m_, block_n_, block_k_;
  int64_t grid_m_, grid_n_, band_rows_;
  int64_t tiles_, split_tiles_ = 0, slices_;
};

}  // namespace tiletune
