// The parts of the CPU matmul prior that hold for every micro-kernel.
#pragma once

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "kernels/cpu/cost_model.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/cost.h"
#include "ops/matmul/block_schedule.h"

namespace tiletune::cpu {

// The miss rate of data that fills `share` of a cache: 0 up to `fits`, rising to 1 at `spills`.
inline double MissRate(double share, double fits, double spills) {
  return std::clamp((share - fits) / (spills - fits), 0.0, 1.0);
}

// Cycles to fetch a cache line that was last used `bytes` bytes of other data ago.
inline double LineCycles(const MatmulCostConstants& constants, const Target& target, double bytes) {
  // Shares of L3 above which data starts to miss and always misses. Other cores use L3 too.
  constexpr double kL3Fits = 0.3;
  constexpr double kL3Spills = 1;
  const auto share = [&](int64_t cache) { return bytes / static_cast<double>(cache); };
  return constants.l2_line *
             MissRate(share(target.l1_bytes), constants.l1_fits, constants.l1_spills) +
         (constants.l3_line - constants.l2_line) *
             MissRate(share(target.l2_bytes), constants.l2_fits, constants.l2_spills) +
         (constants.memory_line - constants.l3_line) *
             MissRate(share(target.l3_bytes), kL3Fits, kL3Spills);
}

// The cycles of a whole launch, from those of one block of a given depth.
inline double ScheduleCycles(const MatmulCostConstants& constants, const MatmulShape& shape,
                             const v1::MatmulTiling& tiling, const MatmulLayout& layout,
                             absl::FunctionRef<double(int64_t k)> block_cycles) {
  // Cycles that each core adds to a fork and join, because the thread pool wakes cores one by one.
  constexpr double kForkJoinPerCore = 200;
  // Each cache line of split tiles' partial sums is charged as this many transfers from L3, since
  // one core writes the line and another may read it.
  constexpr double kPartialSumTransfers = 3;
  const BlockSchedule blocks(shape, tiling);
  const int cores = tiling.used_cores();
  const auto waves = [&](int64_t items) { return static_cast<double>(CeilDiv(items, cores)); };
  const double fork_join = cores == 1 ? 0 : constants.fork_join + kForkJoinPerCore * cores;
  double cycles = fork_join;
  if (blocks.whole_tiles() > 0) cycles += waves(blocks.whole_tiles()) * block_cycles(shape.k);
  if (blocks.split_tiles() > 0) {
    cycles += waves(blocks.split_tiles() * blocks.slices()) * block_cycles(tiling.single_core_k());
    cycles += fork_join + kPartialSumTransfers * constants.l3_line *
                              static_cast<double>(layout.partials) / kLineFloats / cores;
  }
  return cycles;
}

}  // namespace tiletune::cpu
