#include "ops/matmul/tiling_rules.h"

#include "base/arithmetic.h"
#include "ops/matmul/block_schedule.h"

namespace tiletune {
namespace {

void CheckSchedule(const MatmulShape& shape, const v1::MatmulTiling& tiling,
                   const BlockSchedule& blocks, Violations& violations) {
  const v1::Schedule schedule = tiling.schedule();
  const int cores = tiling.used_cores();
  violations.Require(SplitsK(schedule) == (blocks.slices() > 1),
                     "%s needs single_core_k %s K (%d), not %d", v1::Schedule_Name(schedule),
                     SplitsK(schedule) ? "below" : "to cover", shape.k, tiling.single_core_k());
  violations.Require(cores <= blocks.items(), "used_cores %d is above the number of blocks, %d",
                     cores, blocks.items());
  if (schedule == v1::SCHEDULE_ONE_BLOCK_PER_CORE) {
    violations.Require(
        cores % blocks.tiles_per_product() == 0,
        "one block per core needs a core for each of the %d blocks, but used_cores is %d",
        blocks.tiles_per_product(), cores);
  }
  if (schedule == v1::SCHEDULE_STREAM_K) {
    violations.Require(blocks.split_tiles() > 0,
                       "stream-K needs a partial last wave, but %d blocks fill %d cores evenly",
                       blocks.tiles(), cores);
  }
  const bool groups = TakesGroups(schedule);
  violations.Require(groups ? tiling.group_m() >= 0 : tiling.group_m() == 0,
                     "group_m must be %s under %s, not %d", groups ? "at least 0" : "0",
                     v1::Schedule_Name(schedule), tiling.group_m());
}

}  // namespace

bool SplitsK(v1::Schedule schedule) {
  return schedule == v1::SCHEDULE_SPLIT_K || schedule == v1::SCHEDULE_STREAM_K;
}

bool TakesGroups(v1::Schedule schedule) {
  return schedule == v1::SCHEDULE_ROUND_ROBIN || schedule == v1::SCHEDULE_STREAM_K;
}

bool CheckCommonRules(const MatmulShape& shape, const v1::MatmulTiling& tiling, int cores,
                      const BlockUnits& padding, Violations& violations) {
  const int before = violations.count();
  CheckSize("used_cores", tiling.used_cores(), "the target's cores", cores, violations);
  CheckSize("single_core_m", tiling.single_core_m(), "M", RoundUp(shape.m, padding.m), violations);
  CheckSize("single_core_n", tiling.single_core_n(), "N", RoundUp(shape.n, padding.n), violations);
  CheckSize("single_core_k", tiling.single_core_k(), "K", RoundUp(shape.k, padding.k), violations);
  CheckSize("base_m", tiling.base_m(), violations);
  CheckSize("base_n", tiling.base_n(), violations);
  CheckSize("base_k", tiling.base_k(), violations);
  violations.Require(tiling.schedule() > 0 && v1::Schedule_IsValid(tiling.schedule()),
                     "schedule is missing or unknown");
  violations.Require(tiling.traversal() > 0 && v1::Traversal_IsValid(tiling.traversal()),
                     "traversal is missing or unknown");
  if (violations.count() > before) return false;

  const BlockSchedule blocks(shape, tiling);
  CheckSchedule(shape, tiling, blocks, violations);
  return violations.Require(blocks.slices() <= kMaxSlices,
                            "single_core_k %d cuts K into %d slices, above the limit of %d",
                            tiling.single_core_k(), blocks.slices(), kMaxSlices);
}

}  // namespace tiletune
