#include "kernels/tiling_rules.h"

#include "proto/block_schedule.h"

namespace tiletune {
namespace {

bool CheckSize(const char* name, int64_t size, Violations& violations) {
  return violations.Require(size >= 1, "%s must be at least 1, not %d", name, size);
}

bool CheckSize(const char* name, int64_t size, const char* bound_name, int64_t bound,
               Violations& violations) {
  return CheckSize(name, size, violations) &&
         violations.Require(size <= bound, "%s %d is above %s, %d", name, size, bound_name, bound);
}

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

bool WorksOnColumns(v1::SoftmaxTemplate algorithm) {
  return algorithm == v1::SOFTMAX_TEMPLATE_ARA_FULL_LOAD ||
         algorithm == v1::SOFTMAX_TEMPLATE_ARA_RECOMPUTE ||
         algorithm == v1::SOFTMAX_TEMPLATE_ARA_ONLINE;
}

bool LoadsWholeAxis(v1::SoftmaxTemplate algorithm) {
  return algorithm == v1::SOFTMAX_TEMPLATE_AR_SMALL_R ||
         algorithm == v1::SOFTMAX_TEMPLATE_AR_FULL_LOAD ||
         algorithm == v1::SOFTMAX_TEMPLATE_ARA_FULL_LOAD;
}

int64_t TileCount(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling) {
  if (WorksOnColumns(tiling.template_())) return shape.a1 * CeilDiv(shape.a0, tiling.tile_a());
  if (tiling.template_() == v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW) {
    return shape.a1 * CeilDiv(shape.r, tiling.tile_r());
  }
  return CeilDiv(shape.a1, tiling.tile_a());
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

bool CheckCommonRules(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling, int cores,
                      Violations& violations) {
  const v1::SoftmaxTemplate algorithm = tiling.template_();
  if (!violations.Require(algorithm > 0 && v1::SoftmaxTemplate_IsValid(algorithm),
                          "template is missing or unknown")) {
    return false;
  }
  const int before = violations.count();
  const bool columns = WorksOnColumns(algorithm);
  violations.Require(columns == (shape.a0 > 1), "%s needs A0 %s 1, but A0 is %d",
                     v1::SoftmaxTemplate_Name(algorithm), columns ? "above" : "of", shape.a0);
  CheckSize("used_cores", tiling.used_cores(), "the target's cores", cores, violations);
  CheckSize("tile_a", tiling.tile_a(), columns ? "A0" : "A1", columns ? shape.a0 : shape.a1,
            violations);
  CheckSize("tile_r", tiling.tile_r(), "R", shape.r, violations);
  if (violations.count() > before) return false;

  violations.Require(!LoadsWholeAxis(algorithm) || tiling.tile_r() == shape.r,
                     "%s needs tile_r to equal R (%d), not %d", v1::SoftmaxTemplate_Name(algorithm),
                     shape.r, tiling.tile_r());
  violations.Require(tiling.used_cores() <= TileCount(shape, tiling),
                     "used_cores %d is above the number of tiles, %d", tiling.used_cores(),
                     TileCount(shape, tiling));
  return true;
}

}  // namespace tiletune
