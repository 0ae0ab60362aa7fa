#include "ops/softmax/tiling_rules.h"

#include "base/arithmetic.h"

namespace tiletune {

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
