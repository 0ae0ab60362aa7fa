#include <algorithm>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "kernels/cpu/cost_model.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/spaces.h"
#include "ops/constraints.h"
#include "ops/sizes.h"
#include "ops/softmax/adaptation.h"
#include "ops/softmax/constraints.h"
#include "ops/softmax/features.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"

namespace tiletune::cpu {
namespace {

// The small-R template transposes rows to fill its vectors. A row longer than this many vectors
// fills them well enough already, so the transposing cannot pay.
constexpr int64_t kSmallRVectors = 8;

class SoftmaxSpace final : public Space {
 public:
  SoftmaxSpace(const v1::Query& key, Target target)
      : target_(std::move(target)),
        shape_(key.problem().softmax()),
        constraints_(key.constraints()) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    return SoftmaxCost(target_, shape_, tiling.softmax());
  }

  std::vector<double> Features(const v1::Tiling& tiling) const override {
    return CommonFeatures(tiling.softmax());
  }

  int64_t WorkspaceBytes(const v1::Tiling& tiling) const override {
    return WorkspaceBytesFor(SoftmaxLayout(shape_, tiling.softmax()).total());
  }

 private:
  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    if (!CheckRules(shape_, tiling, target_.cores, violations)) return;
    CheckConstraints(constraints_, tiling.softmax(), violations);
    CheckBudgets(constraints_, SoftmaxLayout(shape_, tiling.softmax()).Use(), violations);
  }

  // A softmax has so few candidates that the default is chosen from all of them, at any breadth.
  void Propose(Breadth /*breadth*/, Visitor visit) const override {
    v1::Tiling tiling;
    v1::SoftmaxTiling& t = *tiling.mutable_softmax();
    for (int value = 1; value <= v1::SoftmaxTemplate_MAX; ++value) {
      t.set_template_(static_cast<v1::SoftmaxTemplate>(value));
      if (!Suits(t.template_())) continue;
      for (const int64_t cores : CoreCounts(AllowedCores(constraints_, target_.cores))) {
        for (const int64_t r : AxisTiles(t.template_(), cores)) {
          t.set_tile_r(static_cast<int32_t>(r));
          for (const int64_t a : LineTiles(t.template_(), cores, r)) {
            t.set_tile_a(static_cast<int32_t>(a));
            t.set_used_cores(static_cast<int32_t>(std::min(cores, TileCount(shape_, t))));
            for (const bool double_buffer : {false, true}) {
              t.set_double_buffer(double_buffer);
              visit(tiling);
            }
          }
        }
      }
    }
  }

  void ProposeAdapted(const v1::Problem& from, const v1::Tiling& tiling,
                      Visitor visit) const override {
    AdaptTiling(SoftmaxShape(from.softmax()), tiling.softmax(), shape_,
                AllowedCores(constraints_, target_.cores), visit);
  }

  bool Suits(v1::SoftmaxTemplate algorithm) const {
    if (WorksOnColumns(algorithm) != (shape_.a0 > 1)) return false;
    return algorithm != v1::SOFTMAX_TEMPLATE_AR_SMALL_R ||
           shape_.r <= kSmallRVectors * target_.isa.lanes ||
           !constraints_.softmax_templates().empty();
  }

  // Tile sizes in elements, at which f32 input and output together take from an eighth of L1 to
  // half of L2.
  Sizes TileElements() const {
    const int64_t l1 = target_.l1_bytes / (2 * kFloatBytes);
    const int64_t l2 = target_.l2_bytes / (2 * kFloatBytes);
    return {l1 / 8, l1 / 4, l1 / 2, l1, l2 / 8, l2 / 2};
  }

  Sizes AxisTiles(v1::SoftmaxTemplate algorithm, int64_t cores) const {
    if (LoadsWholeAxis(algorithm) || algorithm == v1::SOFTMAX_TEMPLATE_ARA_RECOMPUTE) {
      return {shape_.r};
    }
    Sizes sizes;
    if (algorithm == v1::SOFTMAX_TEMPLATE_ARA_ONLINE) {
      // Longer chunks rescale the sums less often; shorter ones stay cached for their second pass.
      for (const int64_t rows : {8, 32, 128}) AddOnce(sizes, Balanced(shape_.r, rows, 4));
      return sizes;
    }
    // A split row is cut so that every core gets as many chunks as the others.
    const int64_t multiple = algorithm == v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW ? cores : 1;
    for (const int64_t elements : TileElements()) {
      AddOnce(sizes, ShareOf(shape_.r,
                             RoundUp(CeilDiv(shape_.r, std::max<int64_t>(elements, 1)), multiple),
                             kLineFloats));
    }
    return sizes;
  }

  Sizes LineTiles(v1::SoftmaxTemplate algorithm, int64_t cores, int64_t r) const {
    const bool columns = WorksOnColumns(algorithm);
    if (!columns && !LoadsWholeAxis(algorithm)) return {1};
    const int64_t unit = algorithm == v1::SOFTMAX_TEMPLATE_AR_FULL_LOAD ? 1 : kLineFloats;
    const int64_t lines = columns ? shape_.a0 : shape_.a1;
    // The largest tile_a that still gives every core a tile.
    const int64_t share = ShareOf(lines, columns ? CeilDiv(cores, shape_.a1) : cores, unit);
    Sizes sizes = {std::min(unit, lines)};
    for (const int64_t elements : TileElements())
      AddOnce(sizes, Balanced(share, elements / r, unit));
    // Long runs of adjacent columns are read fastest, even if the strip then leaves the cache.
    if (columns) AddOnce(sizes, Balanced(share, 1024, unit));
    return sizes;
  }

  Target target_;
  SoftmaxShape shape_;
  v1::Constraints constraints_;
};

}  // namespace

std::unique_ptr<Space> MakeSoftmaxSpace(const v1::Query& key, const Target& target) {
  return std::make_unique<SoftmaxSpace>(key, target);
}

}  // namespace tiletune::cpu
