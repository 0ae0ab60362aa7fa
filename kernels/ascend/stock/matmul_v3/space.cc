// The bank entries of the stock MatMulV3 operator: its base template, and two that split K.
#include "kernels/ascend/stock/matmul_v3/space.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/ascend/model/cost_model.h"
#include "kernels/ascend/model/matmul_rules.h"
#include "kernels/ascend/spaces/matmul_proposals.h"
#include "kernels/ascend/stock/bank_space.h"
#include "kernels/ascend/stock/matmul_v3/description.h"
#include "kernels/ascend/stock/matmul_v3/deterministic_split_k.h"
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
constexpr double kL2ForAGroup = 0.6;

// The templates, as Space::AlgorithmOf numbers them.
enum Algorithm : uint8_t { kBase, kAtomicSplitK, kSplitKHoldingA, kSplitKHoldingB };

class StockSpace final : public BankSpace {
 public:
  StockSpace(const v1::Query& key, const Soc& soc)
      : BankSpace(MatMulV3(), key, soc), problem_(key.problem().matmul(), soc) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    const v1::MatmulTiling& t = tiling.matmul();
    if (t.ascend().deterministic_split_k()) return DeterministicSplitKCost(problem_, soc(), t);
    // The cores walk a group along its diagonals, so all of its operands are in use at once.
    const double missing = 1 - std::min(kL2ForAGroup * Size(soc().l2_bytes) / GroupBytes(t), 1.0);
    // Walking in rows or columns has all cores read one operand's same lines together.
    const double crowding = t.ascend().group_order() == 0 ? 0 : 0.03;
    return MatmulCost(soc(), problem_.facts, cold(), WithoutIdleCores(shape(), t)) *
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
                     Flag(ascend.double_buffer_l0c()), Flag(ascend.deterministic_split_k())});
    return features;
  }

  int AlgorithmOf(const v1::Tiling& tiling) const override {
    const v1::MatmulTiling& t = tiling.matmul();
    if (t.schedule() != v1::SCHEDULE_SPLIT_K) return kBase;
    if (!t.ascend().deterministic_split_k()) return kAtomicSplitK;
    return t.traversal() == v1::TRAVERSAL_N_FIRST ? kSplitKHoldingA : kSplitKHoldingB;
  }

 private:
  const MatmulShape& shape() const { return problem_.facts.shape; }

  v1::MatmulTiling WithoutSplitK(v1::MatmulTiling t) const override {
    t.set_schedule(WholeKSchedule());
    t.set_single_core_m(
        static_cast<int32_t>(std::min<int64_t>({t.single_core_m(), t.base_m(), shape().m})));
    t.set_single_core_n(
        static_cast<int32_t>(std::min<int64_t>({t.single_core_n(), t.base_n(), shape().n})));
    t.set_single_core_k(static_cast<int32_t>(shape().k));
    return WithoutIdleCores(shape(), t);
  }

  v1::Schedule WholeKSchedule() const override { return v1::SCHEDULE_ROUND_ROBIN; }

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
    ProposeMatmulTilings(problem_.facts, soc(), constraints(), kSupport, all,
                         [&](const v1::Tiling& tiling) { ProposeGroups(tiling, all, visit); });
    ProposeDeterministicSplitK(problem_, soc(), AllowedCores(constraints(), soc().cube_cores), all,
                               visit);
  }

  // Adds groups along N to the bands of M, so that a group's operands fit a part of L2.
  void ProposeGroups(const v1::Tiling& banded, bool all, Visitor visit) const {
    visit(banded);
    const v1::MatmulTiling& t = banded.matmul();
    const double room = kL2ForAGroup * Size(soc().l2_bytes);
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
                                .constraints = constraints(),
                                .cores = soc().cube_cores,
                                .units = {.m = facts.unit_m, .n = facts.unit_n, .k = facts.unit_k}};
    const MatmulShape neighbour = StockProblem(from.matmul(), soc()).facts.shape;
    if (neighbour.m == shape().m && neighbour.n == shape().n && neighbour.k == shape().k)
      visit(tiling);
    if (tiling.matmul().ascend().deterministic_split_k()) {
      const int cores = std::min(tiling.matmul().used_cores(), to.cores);
      return ProposeDeterministicSplitK(problem_, soc(), cores, /*all=*/false, visit);
    }
    AdaptTiling(neighbour, tiling.matmul(), to, [&](v1::Tiling adapted) {
      v1::AscendMatmulTiling& ascend = *adapted.mutable_matmul()->mutable_ascend();
      if (adapted.matmul().schedule() != v1::SCHEDULE_ROUND_ROBIN) {
        ascend.clear_group_n();
        ascend.clear_group_order();
      }
      // If the neighbour's L1 steps do not suit this K, equal steps for A and B do, in no more of
      // L1.
      if (!Explain(adapted).empty()) {
        SetSteps(std::max(std::min(ascend.depth_a1(), ascend.depth_b1()) / 2, 1), 2, ascend);
      }
      visit(adapted);
    });
  }

  void CheckEntry(const v1::MatmulTiling& tiling, Violations& violations) const override {
    if (!CheckStockRules(problem_, soc(), tiling, violations)) return;
    violations.Require(!constraints().deterministic() ||
                           tiling.schedule() != v1::SCHEDULE_SPLIT_K ||
                           tiling.ascend().deterministic_split_k(),
                       "this template splits K with atomics, against constraints.deterministic");
    CheckConstraints(constraints(), shape(), tiling, violations);
    CheckBudgets(constraints(), BuffersOf(problem_.facts, tiling), violations);
  }

  std::optional<v1::MatmulTiling> ReadLine(const std::string& line,
                                           Violations& violations) const override {
    return ReadBankEntry(problem_, line, violations);
  }

  void AddLines(const v1::MatmulTiling& tiling, v1::AscendLaunch& launch) const override {
    const BankEntry entry = {.key = problem_.key,
                             .knowledge = BankKnowledge::Of(problem_.key, tiling)};
    launch.set_bank_entry(entry.ToLine());
  }

  StockProblem problem_;
};

}  // namespace

std::unique_ptr<Space> MakeStockSpace(const v1::Query& key, const Soc& soc) {
  return std::make_unique<StockSpace>(key, soc);
}

}  // namespace tiletune::ascend
