#include "ops/softmax/adaptation.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/sizes.h"
#include "ops/softmax/tiling_rules.h"

namespace tiletune {

void AdaptTiling(const SoftmaxShape& from, const v1::SoftmaxTiling& tiling, const SoftmaxShape& to,
                 int cores, absl::FunctionRef<void(const v1::Tiling&)> visit) {
  // A tile of a multiple of 16 lines fills whole vectors, so its adaptation stays such a multiple.
  constexpr int64_t kLineUnit = 16;
  const int64_t lines = WorksOnColumns(tiling.template_()) ? to.a0 : to.a1;
  const int64_t length =
      tiling.tile_r() == from.r ? to.r : std::min<int64_t>(tiling.tile_r(), to.r);
  const int64_t unit = tiling.tile_a() % kLineUnit == 0 ? kLineUnit : 1;
  const int64_t same_elements =
      RoundDown(int64_t{tiling.tile_a()} * tiling.tile_r() / length, unit);
  v1::Tiling adapted;
  v1::SoftmaxTiling& t = *adapted.mutable_softmax() = tiling;
  t.set_tile_r(static_cast<int32_t>(length));
  for (const int64_t wanted : {int64_t{tiling.tile_a()}, same_elements}) {
    t.set_tile_a(static_cast<int32_t>(Balanced(lines, wanted, unit)));
    t.set_used_cores(
        static_cast<int32_t>(std::min<int64_t>({tiling.used_cores(), cores, TileCount(to, t)})));
    visit(adapted);
  }
}

void RefitTiling(const SoftmaxShape& from, const SoftmaxShape& to, v1::SoftmaxTiling& tiling) {
  if (from.a1 != to.a1 && !WorksOnColumns(tiling.template_())) {
    const bool one_each = TileCount(from, tiling) == tiling.used_cores();
    const int64_t most = one_each ? CeilDiv(to.a1, tiling.used_cores()) : to.a1;
    tiling.set_tile_a(static_cast<int32_t>(std::min<int64_t>(tiling.tile_a(), most)));
  }
  if (tiling.tile_r() == from.r || tiling.tile_r() > to.r)
    tiling.set_tile_r(static_cast<int32_t>(to.r));
  tiling.set_used_cores(
      static_cast<int32_t>(std::min<int64_t>(tiling.used_cores(), TileCount(to, tiling))));
}

}  // namespace tiletune
