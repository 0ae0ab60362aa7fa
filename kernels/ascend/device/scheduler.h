// Maps the numbers of work items to boxes of a matmul, as Schedule in tiling.proto lays down.
#pragma once

#include "common.h"

namespace tiletune::npu {

// A part of one product of a batch: `m` by `n` elements of C from (m0, n0), summed over `k`
// elements of K from k0.
struct Box {
  int64_t batch_item;
  int32_t m0, n0, k0;
  int32_t m, n, k;
};

// The box of block number `tile` of C, over all of K.
__aicore__ inline Box TileBox(const TiletuneMatmul& plan, int64_t tile) {
  const int64_t grid_m = Pieces(plan.m, plan.block_m);
  const int64_t grid_n = Pieces(plan.n, plan.block_n);
  const int64_t position = tile % (grid_m * grid_n);
  const int64_t band = position / (plan.band_rows * grid_n);
  const int64_t offset = position % (plan.band_rows * grid_n);
  const auto rows = Least<int64_t>(plan.band_rows, grid_m - band * plan.band_rows);
  Box box{};
  box.batch_item = tile / (grid_m * grid_n);
  box.m0 = static_cast<int32_t>((band * plan.band_rows + offset % rows) * plan.block_m);
  box.n0 = static_cast<int32_t>(offset / rows * plan.block_n);
  box.m = Least(plan.block_m, plan.m - box.m0);
  box.n = Least(plan.block_n, plan.n - box.n0);
  box.k = plan.k;
  return box;
}

// The box of slice number `slice`. Slices are numbered with the split tile varying fastest, and a
// slice's number is also the number of its slot in the workspace.
__aicore__ inline Box SliceBox(const TiletuneMatmul& plan, int64_t slice) {
  Box box = TileBox(plan, plan.whole_tiles + slice % plan.split_tiles);
  box.k0 = static_cast<int32_t>(slice / plan.split_tiles * plan.slice_k);
  box.k = Least(plan.slice_k, plan.k - box.k0);
  return box;
}

__aicore__ inline int64_t OffsetInC(const TiletuneMatmul& plan, const Box& box) {
  return box.batch_item * plan.c_batch_step + static_cast<int64_t>(box.m0) * plan.ldc + box.n0;
}

__aicore__ inline int64_t SlotElements(const TiletuneMatmul& plan) {
  return static_cast<int64_t>(plan.block_m) * plan.slot_stride;
}

}  // namespace tiletune::npu
