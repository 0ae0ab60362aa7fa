#include "kernels/ascend/stock/gemm/space.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/ascend/model/cost_model.h"
#include "kernels/ascend/model/matmul_rules.h"
#include "kernels/ascend/stock/bank_space.h"
#include "kernels/ascend/stock/gemm/proposals.h"
#include "ops/features.h"
#include "ops/matmul/constraints.h"
#include "ops/matmul/features.h"

namespace tiletune::ascend {
namespace {

// The problem with a key's rounded-up M and N, which an entry must suit too. Its K stays, since the
// operator takes K from its operands.
v1::Matmul LargestOfKey(const v1::Matmul& matmul) {
  v1::Matmul largest = BankKey::Of(matmul).Problem();
  largest.set_k(matmul.k());
  return CubeProductOf(largest);
}

class GemmSpace final : public BankSpace {
 public:
  GemmSpace(const BankOperator& op, const v1::Query& key, const Soc& soc)
      : BankSpace(op, key, soc),
        key_(BankKey::Of(key.problem().matmul())),
        largest_(LargestOfKey(key.problem().matmul())),
        facts_(largest_, soc),
        has_twin_(key_.per_channel ? key.problem().matmul().out_dtype() == v1::DTYPE_BF16
                                   : key_.b_format == BankKey::kNz) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    return MatmulCost(soc(), facts_, cold(), tiling.matmul());
  }

  std::vector<double> Features(const v1::Tiling& tiling) const override {
    const v1::MatmulTiling& t = tiling.matmul();
    std::vector<double> features = CommonFeatures(t);
    features.insert(features.end(), {Size(int64_t{t.ascend().depth_a1()} * t.base_k()),
                                     Size(int64_t{t.ascend().depth_b1()} * t.base_k()),
                                     Flag(t.ascend().double_buffer_l0c())});
    return features;
  }

 private:
  void Visit(const GemmEntry& entry, Visitor visit) const {
    v1::Tiling tiling;
    *tiling.mutable_matmul() = entry.TilingFor(largest_);
    visit(tiling);
  }

  void Propose(Breadth breadth, Visitor visit) const override {
    ProposeGemmEntries(facts_, soc(), constraints(), breadth == Breadth::kAll,
                       [&](const GemmEntry& entry) { Visit(entry, visit); });
  }

  // An entry holds no size of its problem, so it carries over as it is, but for a base tile that is
  // larger than this problem, and for steps that suit only the neighbour's K.
  void ProposeAdapted(const v1::Problem& from, const v1::Tiling& tiling,
                      Visitor visit) const override {
    if (IsNoEntry(tiling)) return;
    GemmEntry entry = GemmEntry::Of(LargestOfKey(from.matmul()), tiling.matmul());
    entry.k_dim = 1;
    entry.n_dim =
        std::clamp(AllowedCores(constraints(), soc().cube_cores) / entry.m_dim, 1, entry.n_dim);
    Visit(entry, visit);
    entry.m_l0 = static_cast<int32_t>(
        std::min<int64_t>(entry.m_l0, RoundUp(key_.m, facts_.unit_m) / kFractalRows));
    entry.k_al1 = entry.k_bl1 = std::min(entry.k_al1, entry.k_bl1);
    entry.m_al1 = entry.n_bl1 = 1;
    Visit(entry, visit);
  }

  v1::MatmulTiling WithoutSplitK(v1::MatmulTiling tiling) const override {
    GemmEntry entry = GemmEntry::Of(largest_, tiling);
    entry.m_dim = std::min(entry.m_dim, tiling.used_cores());
    entry.n_dim = std::min(entry.n_dim, tiling.used_cores() / entry.m_dim);
    return entry.TilingFor(largest_);
  }

  v1::Schedule WholeKSchedule() const override { return v1::SCHEDULE_ONE_BLOCK_PER_CORE; }

  void CheckEntry(const v1::MatmulTiling& tiling, Violations& violations) const override {
    // The W8A8 kernels that scale on the vector cores run one block on each core, over all of K.
    // They share their keys with the others, and MatMulV2 is held to the same for want of its
    // source.
    violations.Require(tiling.schedule() == v1::SCHEDULE_ONE_BLOCK_PER_CORE,
                       "a block must have all of K (k_dim 1), and a core to itself");
    if (!CheckRules(facts_, soc(), tiling, violations)) return;
    violations.Require(tiling.base_n() % facts_.unit_n == 0,
                       "baseN %d is not a multiple of %d, as a plain int8 B needs", tiling.base_n(),
                       facts_.unit_n);
    const v1::MatmulTiling derived = GemmEntry::Of(largest_, tiling).TilingFor(largest_);
    violations.Require(tiling.single_core_m() == derived.single_core_m() &&
                           tiling.single_core_n() == derived.single_core_n(),
                       "an entry gives only the number of blocks, of which the operator would make "
                       "%d x %d, not %d x %d",
                       derived.single_core_m(), derived.single_core_n(), tiling.single_core_m(),
                       tiling.single_core_n());
    const v1::AscendMatmulTiling& ascend = tiling.ascend();
    violations.Require(ascend.template_() == v1::ASCEND_TEMPLATE_MDL && tiling.double_buffer() &&
                           tiling.traversal() == derived.traversal(),
                       "the operator always has the MDL template and double buffers, and here %s",
                       v1::Traversal_Name(derived.traversal()));
    RefuseMatMulV3Fields(ascend, violations);
    violations.Advise(!key_.per_channel || (ascend.step_m() == 1 && ascend.step_n() == 1),
                      "the kernel for token scales ignores an m_al1 or n_bl1 above 1");
    CheckConstraints(constraints(), facts_.shape, tiling, violations);
    CheckBudgets(constraints(), BuffersOf(facts_, tiling), violations);
  }

  // No entry that the vendor ships has bf16's own code, and the lookup is closed. So it is not
  // known whether a bf16 output is looked up under that code, or as f16 like MatMulV3's.
  // Nor is MatMulV2's key for NZ weights known: an older tiler of the vendor's gives those no
  // double buffers in UB, where the two open operators always do.
  BankKey TwinKey() const {
    BankKey twin = key_;
    if (key_.per_channel) {
      twin.out_dtype = BankKey::kBf16;
    } else {
      twin.doubles_ub = false;
    }
    return twin;
  }

  std::optional<v1::MatmulTiling> ReadLine(const std::string& text,
                                           Violations& violations) const override {
    const absl::StatusOr<ParsedBankLine> line = ParsedBankLine::Parse(text);
    const absl::StatusOr<BankKey> key = line.ok() ? line->KeyFor(op().name()) : line.status();
    const absl::StatusOr<GemmEntry> entry = key.ok() ? GemmEntry::Read(*line) : key.status();
    if (!violations.Require(entry.ok(), "bank_entry: %s", entry.status().message()))
      return std::nullopt;
    CheckKeyOfLine(has_twin_ && *key == TwinKey() ? TwinKey() : key_, *key, line->form, line->id,
                   violations);
    return entry->TilingFor(largest_);
  }

  void AddLines(const v1::MatmulTiling& tiling, v1::AscendLaunch& launch) const override {
    const Knowledge fields = GemmEntry::Of(largest_, tiling).Fields();
    launch.set_bank_entry(FormatBankLine(op().name(), key_, fields));
    if (has_twin_) launch.set_twin_bank_entry(FormatBankLine(op().name(), TwinKey(), fields));
  }

  BankKey key_;
  v1::Matmul largest_;
  MatmulFacts facts_;
  bool has_twin_;
};

}  // namespace

std::unique_ptr<Space> MakeGemmSpace(const BankOperator& op, const v1::Query& key, const Soc& soc) {
  return std::make_unique<GemmSpace>(op, key, soc);
}

}  // namespace tiletune::ascend
