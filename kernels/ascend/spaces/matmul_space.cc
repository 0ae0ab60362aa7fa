#include <utility>

#include "kernels/ascend/model/cost_model.h"
#include "kernels/ascend/model/cube_tiling.h"
#include "kernels/ascend/model/matmul_rules.h"
#include "kernels/ascend/spaces/matmul_proposals.h"
#include "kernels/ascend/spaces/spaces.h"
#include "kernels/ascend/stock/vendor_call.h"
#include "ops/constraints.h"
#include "ops/features.h"
#include "ops/matmul/adaptation.h"
#include "ops/matmul/constraints.h"
#include "ops/matmul/features.h"
#include "ops/matmul/shape.h"
#include "ops/matmul/tiling_rules.h"

namespace tiletune::ascend {
namespace {

class MatmulSpace final : public Space {
 public:
  MatmulSpace(const v1::Query& key, Soc soc, const KernelSupport& support)
      : soc_(std::move(soc)),
        support_(support),
        facts_(key.problem().matmul(), soc_),
        constraints_(key.constraints()),
        cold_(key.cache_mode() == v1::CACHE_MODE_COLD),
        rival_(VendorCallOf(key.problem())) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    return MatmulCost(soc_, facts_, cold_, tiling.matmul());
  }

  std::vector<double> Features(const v1::Tiling& tiling) const override {
    const v1::MatmulTiling& t = tiling.matmul();
    const v1::AscendMatmulTiling& ascend = t.ascend();
    std::vector<double> features = CommonFeatures(t);
    features.insert(features.end(),
                    {Size(int64_t{ascend.depth_a1()} * t.base_k()),
                     Size(int64_t{ascend.depth_b1()} * t.base_k()), Size(t.group_m()),
                     Size(ascend.ring_depth()), Flag(ascend.double_buffer_l0c()),
                     Flag(ascend.template_() == v1::ASCEND_TEMPLATE_MDL)});
    return features;
  }

  int64_t WorkspaceBytes(const v1::Tiling& tiling) const override {
    return MatmulWorkspace(facts_, tiling.matmul()).bytes;
  }

  std::vector<std::string> Variants() const override {
    if (!support_.built_in) return {};
    v1::Tiling tiling;
    std::vector variants = {VariantOf(tiling)};
    tiling.mutable_matmul()->mutable_ascend()->set_ring_depth(1);
    if (facts_.HasEpilogue()) variants.push_back(VariantOf(tiling));
    return variants;
  }

  std::string VariantOf(const v1::Tiling& tiling) const override {
    return support_.built_in ? BuiltInVariantOf(tiling, facts_.shape.scaled()) : "";
  }

  std::string RivalName() const override { return rival_; }

 private:
  void Propose(Breadth breadth, Visitor visit) const override {
    ProposeMatmulTilings(facts_, soc_, constraints_, support_, breadth == Breadth::kAll, visit);
  }

  void ProposeAdapted(const v1::Problem& from, const v1::Tiling& tiling,
                      Visitor visit) const override {
    const MatmulRecipient to = {
        .shape = facts_.shape,
        .constraints = constraints_,
        .cores = soc_.cube_cores,
        .units = {.m = facts_.unit_m, .n = facts_.unit_n, .k = facts_.unit_k}};
    AdaptTiling(MatmulShape(from.matmul()), tiling.matmul(), to, [&](const v1::Tiling& adapted) {
      visit(adapted);
      // The adapted tiling's steps may not suit the new K, so a plainer tiling is proposed too. Its
      // steps are one base tile wide and equally deep for A and B, which suits every K and takes no
      // more of L1.
      v1::Tiling plain = adapted;
      v1::AscendMatmulTiling& ascend = *plain.mutable_matmul()->mutable_ascend();
      const int32_t step = std::max(std::min(ascend.depth_a1(), ascend.depth_b1()) / 2, 1);
      ascend.set_step_m(1);
      ascend.set_step_n(1);
      ascend.set_step_ka(step);
      ascend.set_step_kb(step);
      ascend.set_depth_a1(2 * step);
      ascend.set_depth_b1(2 * step);
      ascend.set_ring_depth(0);
      if (!Explain(adapted).empty()) visit(plain);
    });
  }

  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    if (violations.Require(
            tiling.matmul().has_ascend(),
            "a matmul on Ascend needs tiling.matmul.ascend, or ascend.cube_tiling")) {
      CheckMatmul(tiling.matmul(), violations);
    }
  }

  void CheckLaunch(const v1::AscendLaunch& launch, const v1::Tiling& tiling,
                   Violations& violations) const override {
    const auto read = ReadLaunch(facts_, soc_, launch, tiling.matmul(), violations);
    if (read) CheckMatmul(*read, violations);
    // A whole answer has both forms, and either may have been edited.
    if (tiling.matmul().used_cores() != 0) Check(tiling, violations);
  }

  void CheckMatmul(const v1::MatmulTiling& tiling, Violations& violations) const {
    if (!CheckRules(facts_, soc_, tiling, violations)) return;
    RefuseMatMulV3Fields(tiling.ascend(), violations);
    violations.Require(!tiling.ascend().has_no_entry(), "no_entry is only for a stock operator");
    if (!support_.built_in) CheckSupport(tiling, violations);
    CheckConstraints(constraints_, facts_.shape, tiling, violations);
    BufferUse use = BuffersOf(facts_, tiling);
    if (constraints_.has_max_workspace_bytes()) {
      // max_workspace_bytes limits only partial results, so the part of the workspace that holds a
      // widened bias is not counted.
      const MatmulWorkspace workspace(facts_, tiling);
      use.workspace = workspace.bytes - workspace.slots_offset_bytes;
    }
    CheckBudgets(constraints_, use, violations);
  }

  void CheckSupport(const v1::MatmulTiling& tiling, Violations& violations) const {
    violations.Require(support_.Has(tiling.schedule()), "the kernel does not declare %s",
                       v1::Schedule_Name(tiling.schedule()));
    violations.Require(support_.Has(tiling.ascend().template_()), "the kernel does not declare %s",
                       v1::AscendTemplate_Name(tiling.ascend().template_()));
    violations.Require(tiling.ascend().ring_depth() == 0, "only the built-in kernel has a ring");
    violations.Require(!constraints_.deterministic() || !SplitsK(tiling.schedule()),
                       "a registered kernel may split K with atomics, against "
                       "constraints.deterministic");
  }

  void AddLaunch(v1::Answer& answer) const override {
    *answer.mutable_ascend() = LaunchOf(facts_, soc_, answer.tiling().matmul());
  }

  Soc soc_;
  KernelSupport support_;
  MatmulFacts facts_;
  v1::Constraints constraints_;
  bool cold_;
  const char* rival_;
};

}  // namespace

std::unique_ptr<Space> MakeMatmulSpace(const v1::Query& key, const Soc& soc,
                                       const KernelSupport& support) {
  return std::make_unique<MatmulSpace>(key, soc, support);
}

}  // namespace tiletune::ascend
