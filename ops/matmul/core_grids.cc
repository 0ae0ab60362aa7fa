#include "ops/matmul/core_grids.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ops/constraints.h"
#include "ops/matmul/constraints.h"
#include "ops/matmul/shape.h"
#include "ops/matmul/tiling_rules.h"
#include "ops/sizes.h"

namespace tiletune {
namespace {

// A rough cost that only ranks grids: one core's multiply-adds, plus 32 for each element that the
// core moves. A larger weight would favour square blocks over an even load. Cutting K moves C three
// times, because partial sums are written, read back and written again.
double WorkPerCore(const MatmulShape& shape, const CoreGrid& grid, int64_t batch_parts) {
  const auto m = static_cast<double>(CeilDiv(shape.m, grid.m));
  const auto n = static_cast<double>(RoundUp(CeilDiv(shape.n, grid.n), 4));
  const auto k = static_cast<double>(CeilDiv(shape.k, grid.k));
  const double moved = m * k + k * n + (grid.k > 1 ? 3 : 1) * m * n;
  return static_cast<double>(CeilDiv(shape.batch, batch_parts)) * (m * n * k + 32 * moved);
}

// The size of one of `parts` pieces of an axis. The size is rounded up to `unit`, unless rounding
// would leave the axis in one piece.
int64_t PieceOf(int64_t extent, int64_t parts, int64_t unit) {
  const int64_t rounded = ShareOf(extent, parts, unit);
  return parts > 1 && rounded == extent ? CeilDiv(extent, parts) : rounded;
}

}  // namespace

std::vector<CoreGrid> SingleWaveGrids(const MatmulShape& shape, int64_t cores, int keep) {
  std::vector<int64_t> divisors;
  for (int64_t divisor = 1; divisor <= cores; ++divisor) {
    if (cores % divisor == 0) divisors.push_back(divisor);
  }
  std::vector<std::pair<double, CoreGrid>> scored;
  for (const int64_t k : divisors) {
    for (const int64_t m : divisors) {
      for (const int64_t n : divisors) {
        if (cores % (m * n * k) != 0 || cores / (m * n * k) > shape.batch) continue;
        const CoreGrid grid = {.cores = cores, .m = m, .n = n, .k = k};
        scored.emplace_back(WorkPerCore(shape, grid, cores / (m * n * k)), grid);
      }
    }
  }
  std::ranges::stable_sort(scored, {}, &std::pair<double, CoreGrid>::first);
  std::vector<CoreGrid> grids;
  for (const bool split : {false, true}) {
    int left = split ? (keep + 1) / 2 : keep;
    for (const auto& [work, grid] : scored) {
      if ((grid.k > 1) == split && left-- > 0) grids.push_back(grid);
    }
  }
  return grids;
}

std::vector<CoreGrid> MultiWaveGrids(const MatmulShape& shape, const CoreGrid& grid) {
  const int64_t cores = grid.cores;
  const bool tall = shape.m / grid.m > shape.n / grid.n;
  // Stream-K needs a partial last wave, so the longer axis gets one more block than there are
  // cores.
  const CoreGrid streamed = shape.m > shape.n
                                ? CoreGrid{.cores = cores, .m = cores + 1, .stream_k = true}
                                : CoreGrid{.cores = cores, .n = cores + 1, .stream_k = true};
  return {{.cores = cores, .m = grid.m * (tall ? 4 : 1), .n = grid.n * (tall ? 1 : 4)},
          {.cores = cores, .m = grid.m * 2, .n = grid.n * 2, .group_m = grid.m > 1 ? 2 : 0},
          streamed};
}

void ApplyGrid(const MatmulShape& shape, const v1::Constraints& constraints, const CoreGrid& grid,
               const BlockUnits& units, v1::MatmulTiling& tiling) {
  const int64_t m = FitBlockSize(PieceOf(shape.m, grid.m, units.m), shape.m,
                                 constraints.single_core_m(), constraints.align_m());
  const int64_t n = FitBlockSize(PieceOf(shape.n, grid.n, units.n), shape.n,
                                 constraints.single_core_n(), constraints.align_n());
  const int64_t per_product = CeilDiv(shape.m, m) * CeilDiv(shape.n, n);
  const int64_t tiles = shape.batch * per_product;
  int64_t cores = grid.cores;
  // Stream-K needs a partial last wave, so cores are given up until the tiles leave a remainder.
  while (grid.stream_k && cores > 2 && tiles % cores == 0) --cores;
  const int64_t last_wave = tiles % cores;
  const bool streams = grid.stream_k && last_wave > 0;
  const int64_t parts = streams ? std::max<int64_t>(cores / last_wave, 2) : grid.k;
  const int64_t k = FitBlockSize(PieceOf(shape.k, parts, units.k), shape.k,
                                 constraints.single_core_k(), constraints.align_k());

  v1::Schedule schedule = v1::SCHEDULE_ROUND_ROBIN;
  if (k < shape.k) {
    schedule = streams ? v1::SCHEDULE_STREAM_K : v1::SCHEDULE_SPLIT_K;
    cores = std::min(cores, tiles * CeilDiv(shape.k, k));
  } else if (per_product <= cores && Allows(constraints, v1::SCHEDULE_ONE_BLOCK_PER_CORE)) {
    schedule = v1::SCHEDULE_ONE_BLOCK_PER_CORE;
    cores = std::min(RoundDown(cores, per_product), tiles);
  } else {
    cores = std::min(cores, tiles);
  }
  const bool groups = TakesGroups(schedule) && grid.group_m < CeilDiv(shape.m, m);
  tiling.set_schedule(schedule);
  tiling.set_group_m(groups ? grid.group_m : 0);
  tiling.set_used_cores(static_cast<int32_t>(cores));
  tiling.set_single_core_m(static_cast<int32_t>(m));
  tiling.set_single_core_n(static_cast<int32_t>(n));
  tiling.set_single_core_k(static_cast<int32_t>(k));
}

}  // namespace tiletune
