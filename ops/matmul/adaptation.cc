#include "ops/matmul/adaptation.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/constraints.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"
#include "ops/sizes.h"

namespace tiletune {
namespace {

int32_t AdaptBase(int64_t base, int64_t old_block, int64_t block, int64_t unit,
                  const v1::SizeRange& range, bool may_grow) {
  const int64_t whole = RoundUp(block, unit);
  if (block == old_block) return static_cast<int32_t>(base);
  const int64_t size = base >= old_block && may_grow ? whole : std::min(RoundUp(base, unit), whole);
  return static_cast<int32_t>(Clamp(size, range));
}

}  // namespace

void AdaptTiling(const MatmulShape& from, const v1::MatmulTiling& tiling, const MatmulRecipient& to,
                 absl::FunctionRef<void(const v1::Tiling&)> visit) {
  const BlockSchedule blocks(from, tiling);
  const bool splits = tiling.schedule() == v1::SCHEDULE_SPLIT_K;
  const CoreGrid same_count = {
      .cores = std::min(tiling.used_cores(), AllowedCores(to.constraints, to.cores)),
      .m = blocks.grid_m(),
      .n = blocks.grid_n(),
      .k = splits ? blocks.slices() : 1,
      .stream_k = tiling.schedule() == v1::SCHEDULE_STREAM_K,
      .group_m = tiling.group_m()};
  CoreGrid same_size = same_count;
  same_size.m = CeilDiv(to.shape.m, std::max<int64_t>(tiling.single_core_m(), tiling.base_m()));
  same_size.n = CeilDiv(to.shape.n, std::max<int64_t>(tiling.single_core_n(), tiling.base_n()));
  // A tiling with one block for each core may have left cores idle, which a larger problem can use.
  if (blocks.items() == tiling.used_cores() && tiling.used_cores() > 1) {
    same_size.cores = AllowedCores(to.constraints, to.cores);
  }

  v1::Tiling adapted;
  v1::MatmulTiling& t = *adapted.mutable_matmul() = tiling;
  for (const CoreGrid& grid : {same_count, same_size}) {
    ApplyGrid(to.shape, to.constraints, grid, to.units, t);
    for (const bool may_grow : {true, false}) {
      t.set_base_m(AdaptBase(tiling.base_m(), tiling.single_core_m(), t.single_core_m(), to.units.m,
                             to.constraints.base_m(), may_grow));
      t.set_base_n(AdaptBase(tiling.base_n(), tiling.single_core_n(), t.single_core_n(), to.units.n,
                             to.constraints.base_n(), may_grow));
      if (from.k != to.shape.k) {
        t.set_base_k(AdaptBase(tiling.base_k(), splits ? tiling.single_core_k() : from.k,
                               splits ? t.single_core_k() : to.shape.k,
                               std::min<int64_t>(to.units.k, tiling.base_k()),
                               to.constraints.base_k(), may_grow));
      }
      visit(adapted);
    }
  }
}

}  // namespace tiletune
