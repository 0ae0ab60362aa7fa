// The bank entries of the stock MatMulV3 operator: its base template, and multi-core split-K.
#include "kernels/ascend/stock/matmul_v3/space.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/ascend/model/cost_model.h"
#include "kernels/ascend/model/cube_tiling.h"
#include "kernels/ascend/model/matmul_rules.h"
#include "kernels/ascend/spaces/matmul_proposals.h"
#include "kernels/ascend/stock/matmul_v3/rules.h"
#include "ops/constraints.h"
#include "ops/features.h"
#include "ops/matmul/adaptation.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/constraints.h"
#include "ops/matmul/features.h"
#include "ops/matmul/shape.h"
#include "ops/sizes.h"

namespace tiletune::ascend {
namespace {

// MatMulV3 is compiled with the MDL template only.
constexpr KernelSupport kSupport = {.matmul_templates = 1U << v1::ASCEND_TEMPLATE_MDL,
                                    .built_in = false};

// The share of L2 that the operands of a group of blocks can count on; the output takes room too.
constexpr double kUsableL2 = 0.6;

// The control is made this many times slower than the default, by the prior, so that its effect
// shows even where the prior is well off.
constexpr double kControlSlowdown = 8;

class StockSpace final : public Space {
 public:
  StockSpace(const v1::Query& key, Soc soc)
      : soc_(std::move(soc)),
        problem_(key.problem().matmul(), soc_),
        actual_(key.problem().matmul(), soc_),
        constraints_(key.constraints()),
        cold_(key.cache_mode() == v1::CACHE_MODE_COLD) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    const v1::MatmulTiling& t = tiling.matmul();
    // The cores walk a group along its diagonals, so all of its operands are in use at once.
    const double missing = 1 - std::min(kUsableL2 * Size(soc_.l2_bytes) / GroupBytes(t), 1.0);
    // Walking in rows or columns has all cores read one operand's same lines together.
    const double crowding = t.ascend().group_order() == 0 ? 0 : 0.03;
    return MatmulCost(soc_, problem_.facts, cold_, WithoutIdleCores(shape(), t)) *
           (1 + 0.2 * missing + crowding);
  }

  std::vector<double> Features(const v1::Tiling& tiling) const override {
    const v1::MatmulTiling& t = tiling.matmul();
    const v1::AscendMatmulTiling& ascend = t.ascend();
    const BankKnowledge knowledge = BankKnowledge::Of(problem_.key, t);
    std::vector<double> features = CommonFeatures(t);
    features.insert(features.end(),
                    {Size(int64_t{ascend.depth_a1()} * t.base_k()),
                     Size(int64_t{ascend.depth_b1()} * t.base_k()), Size(knowledge.groups_m),
                     Size(knowledge.groups_n), Flag(ascend.group_order() == 0),
                     Flag(ascend.double_buffer_l0c())});
    return features;
  }

  // MatMulV3 asks for its own workspace, whose size no entry changes much.
  int64_t WorkspaceBytes(const v1::Tiling& /*tiling*/) const override { return 0; }

  // The control is the default on fewer cores and then, if that is not slow enough, with smaller
  // tiles.
  std::optional<v1::Tiling> Control() const override {
    const absl::StatusOr<v1::Tiling> best = Default();
    if (!best.ok()) return std::nullopt;
    v1::Tiling control = *best;
    v1::MatmulTiling& t = *control.mutable_matmul();
    t.set_schedule(v1::SCHEDULE_ROUND_ROBIN);
    t.set_single_core_k(static_cast<int32_t>(shape().k));
    t.set_group_m(0);
    t.set_double_buffer(false);
    v1::AscendMatmulTiling& ascend = *t.mutable_ascend();
    ascend.Clear();
    ascend.set_template_(v1::ASCEND_TEMPLATE_MDL);
    SetSteps(1, 1, ascend);
    t = WithoutIdleCores(shape(), t);
    const auto halved = [](int size) {
      return static_cast<int32_t>(RoundUp(size / 2, kFractalRows));
    };
    while (PriorCost(control) < kControlSlowdown * PriorCost(*best)) {
      if (t.used_cores() > 1) {
        t.set_used_cores(t.used_cores() / 2);
      } else if (std::max({t.base_m(), t.base_n(), t.base_k()}) > kFractalRows) {
        t.set_base_m(halved(t.base_m()));
        t.set_base_n(halved(t.base_n()));
        t.set_base_k(halved(t.base_k()));
        t.set_single_core_m(std::min(t.single_core_m(), t.base_m()));
        t.set_single_core_n(std::min(t.single_core_n(), t.base_n()));
      } else {
        break;
      }
    }
    return control;
  }

 private:
  const MatmulShape& shape() const { return problem_.facts.shape; }

  static void SetSteps(int32_t along_k, int32_t held, v1::AscendMatmulTiling& ascend) {
    ascend.set_step_m(1);
    ascend.set_step_n(1);
    ascend.set_step_ka(along_k);
    ascend.set_step_kb(along_k);
    ascend.set_depth_a1(held * along_k);
    ascend.set_depth_b1(held * along_k);
  }

  double LineBytes() const { return Size(shape().k * problem_.facts.element_bytes); }

  static double GroupExtent(int64_t extent, int64_t block, int64_t group) {
    return Size(group > 0 ? std::min(group * block, extent) : extent);
  }

  double GroupBytes(const v1::MatmulTiling& t) const {
    return LineBytes() * (GroupExtent(shape().m, t.single_core_m(), t.group_m()) +
                          GroupExtent(shape().n, t.single_core_n(), t.ascend().group_n()));
  }

  void Propose(Breadth breadth, Visitor visit) const override {
    const bool all = breadth == Breadth::kAll;
    ProposeMatmulTilings(problem_.facts, soc_, constraints_, kSupport, all,
                         [&](const v1::Tiling& tiling) { ProposeGroups(tiling, all, visit); });
  }

  // Adds groups along N to the bands of M, so that a group's operands fit a part of L2.
  void ProposeGroups(const v1::Tiling& banded, bool all, Visitor visit) const {
    visit(banded);
    const v1::MatmulTiling& t = banded.matmul();
    const double room = kUsableL2 * Size(soc_.l2_bytes);
    if (t.schedule() != v1::SCHEDULE_ROUND_ROBIN || 2 * GroupBytes(t) <= room) return;
    const double rows = GroupExtent(shape().m, t.single_core_m(), t.group_m());
    const int64_t blocks_n = CeilDiv(shape().n, t.single_core_n());
    const int64_t fewest = CeilDiv(t.used_cores(), BlockSchedule(shape(), t).band_rows());
    v1::Tiling grouped = banded;
    v1::AscendMatmulTiling& ascend = *grouped.mutable_matmul()->mutable_ascend();
    for (const double share : {1.0, 0.5}) {
      const double columns = share * room / LineBytes() - rows;
      const int64_t fitting = std::max(static_cast<int64_t>(columns / t.single_core_n()), fewest);
      if (fitting < blocks_n) {
        ascend.set_group_n(static_cast<int32_t>(Balanced(blocks_n, fitting, 1)));
      }
      visit(grouped);
      if (!all) return;
      ascend.set_group_order(1);
      visit(grouped);
      ascend.clear_group_order();
    }
  }

  void ProposeAdapted(const v1::Problem& from, const v1::Tiling& tiling,
                      Visitor visit) const override {
    if (IsNoEntry(tiling)) return;
    const MatmulFacts& facts = problem_.facts;
    const MatmulRecipient to = {.shape = facts.shape,
                                .constraints = constraints_,
                                .cores = soc_.cube_cores,
                                .units = {.m = facts.unit_m, .n = facts.unit_n, .k = facts.unit_k}};
    const MatmulShape lender = StockProblem(from.matmul(), soc_).facts.shape;
    if (lender.m == shape().m && lender.n == shape().n && lender.k == shape().k) visit(tiling);
    AdaptTiling(lender, tiling.matmul(), to, [&](v1::Tiling adapted) {
      v1::AscendMatmulTiling& ascend = *adapted.mutable_matmul()->mutable_ascend();
      if (adapted.matmul().schedule() != v1::SCHEDULE_ROUND_ROBIN) {
        ascend.clear_group_n();
        ascend.clear_group_order();
      }
      // If the lender's L1 steps do not suit this K, equal steps for A and B do, in no more of L1.
      if (!Explain(adapted).empty()) {
        SetSteps(std::max(std::min(ascend.depth_a1(), ascend.depth_b1()) / 2, 1), 2, ascend);
      }
      visit(adapted);
    });
  }

  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    if (IsNoEntry(tiling)) {
      violations.Require(tiling.ByteSizeLong() == NoEntry().ByteSizeLong(),
                         "no_entry cannot be given with other fields");
    } else if (violations.Require(tiling.matmul().has_ascend(),
                                  "MatMulV3 needs tiling.matmul.ascend, or ascend.bank_entry")) {
      CheckEntry(tiling.matmul(), violations);
    }
  }

  void CheckLaunch(const v1::AscendLaunch& launch, const v1::Tiling& tiling,
                   Violations& violations) const override {
    const auto check = [&](const std::optional<v1::MatmulTiling>& read) {
      if (read) CheckEntry(*read, violations);
    };
    if (launch.has_bank_entry()) check(ReadBankEntry(problem_, launch.bank_entry(), violations));
    if (launch.has_cube_tiling() || !launch.has_bank_entry()) {
      v1::MatmulTiling rest = tiling.matmul();
      if (rest.schedule() == v1::SCHEDULE_UNSPECIFIED) {
        rest.set_schedule(launch.cube_tiling().singlecorek() < shape().k
                              ? v1::SCHEDULE_SPLIT_K
                              : v1::SCHEDULE_ROUND_ROBIN);
      }
      check(ReadLaunch(actual_, soc_, launch, rest, violations));
    }
    if (tiling.matmul().used_cores() != 0) Check(tiling, violations);
  }

  void CheckEntry(const v1::MatmulTiling& tiling, Violations& violations) const {
    if (!CheckStockRules(problem_, soc_, tiling, violations)) return;
    violations.Require(!constraints_.deterministic() || tiling.schedule() != v1::SCHEDULE_SPLIT_K,
                       "MatMulV3 splits K with atomics, against constraints.deterministic");
    CheckConstraints(constraints_, shape(), tiling, violations);
    CheckBudgets(constraints_, BuffersOf(problem_.facts, tiling), violations);
  }

  void AddLaunch(v1::Answer& answer) const override {
    if (IsNoEntry(answer.tiling())) return;
    const v1::MatmulTiling& tiling = answer.tiling().matmul();
    v1::AscendLaunch& launch = *answer.mutable_ascend() = LaunchOf(actual_, soc_, tiling);
    const BankEntry entry = {.key = problem_.key,
                             .knowledge = BankKnowledge::Of(problem_.key, tiling)};
    launch.set_bank_entry(entry.ToLine());
    launch.set_bank_file(BankFileName(soc_.name, soc_.cube_cores));
  }

  Soc soc_;
  StockProblem problem_;
  MatmulFacts actual_;
  v1::Constraints constraints_;
  bool cold_;
};

}  // namespace

std::unique_ptr<Space> MakeStockSpace(const v1::Query& key, const Soc& soc) {
  return std::make_unique<StockSpace>(key, soc);
}

}  // namespace tiletune::ascend
