// Ways to cut a matmul among cores.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/matmul/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// The number of pieces on each axis of one product.
struct CoreGrid {
  int64_t cores = 1;
  int64_t m = 1, n = 1, k = 1;
  // Under stream-K only the last wave is cut along K, into enough slices to fill the cores.
  bool stream_k = false;
  int group_m = 0;
};

// Of the grids that give each core at most one block, returns those that move the least data:
// `keep` grids that leave K whole, best first, and then half as many grids that cut K.
std::vector<CoreGrid> SingleWaveGrids(const MatmulShape& shape, int64_t cores, int keep);

// Finer versions of a grid, whose blocks the cores take in turn.
std::vector<CoreGrid> MultiWaveGrids(const MatmulShape& shape, const CoreGrid& grid);

// What a back end's block sizes should be multiples of.
struct BlockUnits {
  int64_t m = 1, n = 1, k = 1;
};

// Sets the cores, block sizes and schedule of `tiling` as near to the grid as the constraints
// allow.
void ApplyGrid(const MatmulShape& shape, const v1::Constraints& constraints, const CoreGrid& grid,
               const BlockUnits& units, v1::MatmulTiling& tiling);

}  // namespace tiletune
