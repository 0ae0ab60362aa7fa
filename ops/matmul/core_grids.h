// Ways to cut a matmul among cores.
#pragma once

#include <cstdint>
#include <vector>

#include "tiletune/v1/tiling.pb.h"
#include "ops/matmul/shape.h"

namespace tiletune {

// The number of pieces on each axis of one product.
struct CoreGrid {
  int64_t cores = 1;
  int64_t m = 1, n = 1, k = 1;
  bool stream_k = false;  // Only the last wave is cut along K, as finely as fills it.
  int group_m = 0;
};

// The grids with at most one block for each of `cores` that move the least data: `keep` that leave
// K whole, best first, and half as many that cut it.
std::vector<CoreGrid> SingleWaveGrids(const MatmulShape& shape, int64_t cores, int keep);

// Finer versions of a grid, whose blocks the cores take in turn.
std::vector<CoreGrid> MultiWaveGrids(const MatmulShape& shape, const CoreGrid& grid);

// What a back end's block sizes should be multiples of.
struct BlockUnits {
  int64_t m = 1, n = 1, k = 1;
};

// Sets the cores, block sizes and schedule of `tiling` as near to the grid as the constraints let
// it.
void ApplyGrid(const MatmulShape& shape, const v1::Constraints& constraints, const CoreGrid& grid,
               const BlockUnits& units, v1::MatmulTiling& tiling);

}  // namespace tiletune
