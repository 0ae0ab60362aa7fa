#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/ascend/model/cost_model.h"
#include "kernels/ascend/model/softmax_layout.h"
#include "kernels/ascend/spaces/spaces.h"
#include "kernels/ascend/stock/vendor_call.h"
#include "ops/constraints.h"
#include "ops/sizes.h"
#include "ops/softmax/adaptation.h"
#include "ops/softmax/constraints.h"
#include "ops/softmax/features.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"

namespace tiletune::ascend {
namespace {

// One instruction broadcasts the statistics of four rows in each of at most 255 repeats.
constexpr int64_t kMostRows = int64_t{4} * 255;

// The longest row for the small-R template, since transposing longer rows cannot pay.
constexpr int64_t kLongestSmallR = 64;

class SoftmaxSpace final : public Space {
 public:
  SoftmaxSpace(const v1::Query& key, Soc soc, const KernelSupport& support)
      : soc_(std::move(soc)),
        support_(support),
        shape_(key.problem().softmax()),
        constraints_(key.constraints()),
        rival_(VendorCallOf(key.problem())) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    return SoftmaxCost(soc_, shape_, tiling.softmax());
  }

  std::vector<double> Features(const v1::Tiling& tiling) const override {
    return CommonFeatures(tiling.softmax());
  }

  int64_t WorkspaceBytes(const v1::Tiling& /*tiling*/) const override { return 0; }

  std::vector<std::string> Variants() const override {
    if (!support_.built_in) return {};
    return {kSoftmaxVariant};
  }

  std::string VariantOf(const v1::Tiling& tiling) const override {
    return support_.built_in ? BuiltInVariantOf(tiling) : "";
  }

  std::string RivalName() const override { return rival_; }

 private:
  static bool TilesRows(v1::SoftmaxTemplate algorithm) {
    return !WorksOnColumns(algorithm) && algorithm != v1::SOFTMAX_TEMPLATE_AR_SMALL_R;
  }

  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    const v1::SoftmaxTiling& t = tiling.softmax();
    if (!violations.Require(tiling.has_softmax(), "a softmax needs tiling.softmax") ||
        !CheckCommonRules(shape_, t, soc_.vector_cores, violations)) {
      return;
    }
    violations.Require(
        t.template_() != v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW && support_.Has(t.template_()),
        "the kernel does not declare %s", v1::SoftmaxTemplate_Name(t.template_()));
    violations.Require(!TilesRows(t.template_()) || t.tile_a() <= kMostRows,
                       "tile_a %d is above the %d rows that one instruction reaches", t.tile_a(),
                       kMostRows);
    const SoftmaxLayout layout(shape_, t);
    violations.Require(layout.ub_bytes <= soc_.UsableUbBytes(),
                       "UB overflows: a %dx%d tile takes %d bytes, above %d", t.tile_a(),
                       t.tile_r(), layout.ub_bytes, soc_.UsableUbBytes());
    CheckConstraints(constraints_, t, violations);
    CheckBudgets(constraints_, {.ub = layout.ub_bytes}, violations);
  }

  void CheckLaunch(const v1::AscendLaunch& launch, const v1::Tiling& tiling,
                   Violations& violations) const override {
    const int before = violations.count();
    Check(tiling, violations);
    violations.Require(
        violations.count() > before ||
            launch.SerializeAsString() == LaunchOf(shape_, tiling.softmax()).SerializeAsString(),
        "the fields under ascend do not follow from tiling.softmax");
  }

  void AddLaunch(v1::Answer& answer) const override {
    *answer.mutable_ascend() = LaunchOf(shape_, answer.tiling().softmax());
  }

  // The space is small enough to choose the default from all of it.
  void Propose(Breadth /*breadth*/, Visitor visit) const override {
    v1::Tiling tiling;
    v1::SoftmaxTiling& t = *tiling.mutable_softmax();
    const bool restricted = !constraints_.softmax_templates().empty() || !support_.built_in;
    for (int value = 1; value <= v1::SOFTMAX_TEMPLATE_ARA_ONLINE; ++value) {
      t.set_template_(static_cast<v1::SoftmaxTemplate>(value));
      if (WorksOnColumns(t.template_()) != (shape_.a0 > 1)) continue;
      if (value == v1::SOFTMAX_TEMPLATE_AR_SMALL_R && shape_.r > kLongestSmallR && !restricted) {
        continue;
      }
      for (const bool double_buffer : {true, false}) {
        t.set_double_buffer(double_buffer);
        for (const int64_t cores : CoreCounts(AllowedCores(constraints_, soc_.vector_cores))) {
          ProposeTiles(cores, tiling, visit);
        }
      }
    }
  }

  void ProposeAdapted(const v1::Problem& from, const v1::Tiling& tiling,
                      Visitor visit) const override {
    AdaptTiling(SoftmaxShape(from.softmax()), tiling.softmax(), shape_,
                AllowedCores(constraints_, soc_.vector_cores), visit);
  }

  // The most of one size, up to `most`, with which the tile fits; or `unit`, if none does.
  int64_t Largest(v1::SoftmaxTiling& t, void (v1::SoftmaxTiling::*set)(int32_t), int64_t most,
                  int64_t unit) const {
    const int64_t room =
        constraints_.has_max_ub_bytes() ? constraints_.max_ub_bytes() : soc_.UsableUbBytes();
    int64_t low = 1;
    for (int64_t high = CeilDiv(std::min(most, soc_.ub_bytes), unit); low < high;) {
      const int64_t middle = (low + high + 1) / 2;
      (t.*set)(static_cast<int32_t>(std::min(middle * unit, most)));
      if (SoftmaxLayout(shape_, t).ub_bytes <= room) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return std::min(low * unit, most);
  }

  void ProposeTiles(int64_t cores, v1::Tiling& tiling, Visitor visit) const {
    v1::SoftmaxTiling& t = *tiling.mutable_softmax();
    const bool columns = WorksOnColumns(t.template_());
    const bool rows = TilesRows(t.template_());
    const int64_t unit = rows ? 1 : kRowUnit;
    // The most lines that a tile can have while every core still gets a tile.
    const int64_t share = columns ? ShareOf(shape_.a0, CeilDiv(cores, shape_.a1), unit)
                                  : ShareOf(shape_.a1, cores, unit);
    const auto propose = [&](int64_t lines, int64_t length) {
      t.set_tile_a(static_cast<int32_t>(lines));
      t.set_tile_r(static_cast<int32_t>(length));
      t.set_used_cores(static_cast<int32_t>(std::min(cores, TileCount(shape_, t))));
      visit(tiling);
    };
    // Tiles that fill UB, and smaller ones, of which more are in flight one after another.
    if (LoadsWholeAxis(t.template_())) {
      t.set_tile_r(static_cast<int32_t>(shape_.r));
      const int64_t most = Largest(t, &v1::SoftmaxTiling::set_tile_a,
                                   rows ? std::min(share, kMostRows) : share, unit);
      for (const int64_t part : {1, 2, 4, 8}) propose(Balanced(share, most / part, unit), shape_.r);
      return;
    }
    for (const int64_t wanted : columns ? Sizes{16, 64, 128, 256, 512} : Sizes{1, 4}) {
      const int64_t lines = Balanced(share, wanted, unit);
      const int64_t axis_unit = columns ? 1 : kRowUnit;
      t.set_tile_a(static_cast<int32_t>(lines));
      const int64_t most = Largest(t, &v1::SoftmaxTiling::set_tile_r, shape_.r, axis_unit);
      for (const int64_t part : {1, 2, 4})
        propose(lines, Balanced(shape_.r, most / part, axis_unit));
    }
  }

  Soc soc_;
  KernelSupport support_;
  SoftmaxShape shape_;
  v1::Constraints constraints_;
  const char* rival_;
};

}  // namespace

std::unique_ptr<Space> MakeSoftmaxSpace(const v1::Query& key, const Soc& soc,
                                        const KernelSupport& support) {
  return std::make_unique<SoftmaxSpace>(key, soc, support);
}

}  // namespace tiletune::ascend
