#include "ops/matmul/refit.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/tiling_rules.h"
#include "ops/sizes.h"

namespace tiletune {
namespace {

// The side of an NPU's fractal, and the columns in a strip of a CPU's packed weights.
constexpr int64_t kUsualUnit = 16;

struct Axis {
  int32_t block, base;
};

Axis RefitAxis(const v1::MatmulTiling& tiling, Axis axis, int64_t from, int64_t to, int64_t unit) {
  if (from == to) return axis;
  const bool keeps_size = tiling.has_ascend() && TakesGroups(tiling.schedule());
  const int64_t block = keeps_size ? std::min<int64_t>(axis.block, RoundUp(to, unit))
                                   : ShareOf(to, CeilDiv(from, axis.block), unit);
  // A CPU's caches have no hard limit, so a base tile that spanned its block goes on doing so.
  const int64_t base = tiling.has_cpu() && axis.base >= axis.block
                           ? block
                           : std::min<int64_t>(axis.base, RoundUp(block, unit));
  return {.block = static_cast<int32_t>(block), .base = static_cast<int32_t>(base)};
}

// Gives the tiling a schedule and a number of cores that suit its blocks.
void RefitSchedule(const MatmulShape& shape, v1::MatmulTiling& tiling) {
  if (SplitsK(tiling.schedule()) && tiling.single_core_k() >= shape.k) {
    tiling.set_schedule(v1::SCHEDULE_ROUND_ROBIN);
  }
  const BlockSchedule blocks(shape, tiling);
  int64_t cores = std::min<int64_t>(tiling.used_cores(), blocks.items());
  if (tiling.schedule() == v1::SCHEDULE_ONE_BLOCK_PER_CORE) {
    cores = std::max<int64_t>(RoundDown(cores, blocks.tiles_per_product()), 1);
  } else if (tiling.schedule() == v1::SCHEDULE_STREAM_K && blocks.tiles() % cores == 0) {
    tiling.set_schedule(v1::SCHEDULE_ROUND_ROBIN);
    tiling.set_single_core_k(static_cast<int32_t>(shape.k));
  }
  tiling.set_used_cores(static_cast<int32_t>(cores));
}

}  // namespace

void RefitTiling(const MatmulShape& from, const MatmulShape& to, v1::MatmulTiling& tiling) {
  const v1::CpuMatmulTiling& cpu = tiling.cpu();
  const Axis m = RefitAxis(tiling, {.block = tiling.single_core_m(), .base = tiling.base_m()},
                           from.m, to.m, tiling.has_cpu() ? cpu.register_m() : kUsualUnit);
  const Axis n = RefitAxis(tiling, {.block = tiling.single_core_n(), .base = tiling.base_n()},
                           from.n, to.n, tiling.has_cpu() ? cpu.register_n() : kUsualUnit);
  Axis k = RefitAxis(tiling, {.block = tiling.single_core_k(), .base = tiling.base_k()}, from.k,
                     to.k, kUsualUnit);
  if (from.k != to.k && !SplitsK(tiling.schedule())) k.block = static_cast<int32_t>(to.k);
  tiling.set_single_core_m(m.block);
  tiling.set_single_core_n(n.block);
  tiling.set_single_core_k(k.block);
  tiling.set_base_m(m.base);
  tiling.set_base_n(n.base);
  tiling.set_base_k(k.base);
  RefitSchedule(to, tiling);
}

}  // namespace tiletune
