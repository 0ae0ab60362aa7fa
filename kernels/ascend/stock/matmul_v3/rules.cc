#include "kernels/ascend/stock/matmul_v3/rules.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/ascend/model/matmul_rules.h"
#include "kernels/ascend/stock/bank_space.h"
#include "kernels/ascend/stock/matmul_v3/deterministic_split_k.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"

namespace tiletune::ascend {
namespace {

// The largest K of MatMulV3's multi-core split-K. K is the contiguous dimension of both operands
// there, and 65535 is the longest stride of one copy instruction.
constexpr int64_t kDeepestSplitK = 65535;
// Cores walk a group of blocks along its diagonals (0), rows (1) or columns (2).
constexpr int kLastGroupOrder = 2;

// The problem with a key's rounded-up M and N. K stays the problem's own, because the operator
// takes K from the entry.
v1::Matmul LargestProblemOfKey(const BankKey& key, const v1::Matmul& matmul) {
  v1::Matmul largest = key.Problem();
  largest.set_k(matmul.k());
  return largest;
}

void CheckSplitK(const MatmulShape& shape, const v1::MatmulTiling& tiling, Violations& violations) {
  violations.Require(
      shape.a.dtype == v1::DTYPE_F32 && shape.c.dtype == v1::DTYPE_F32 && !shape.trans_a &&
          shape.trans_b && shape.bias.count == 0,
      "MatMulV3 splits K with atomics only in f32, with A plain, B transposed and no bias");
  violations.Require(shape.k <= kDeepestSplitK, "MatMulV3 splits K only up to %d, not %d",
                     kDeepestSplitK, shape.k);
  // Under MatMulV3's split-K, a core without a block would add data from beyond K to the result.
  const int64_t blocks = BlockSchedule(shape, tiling).items();
  violations.Require(
      blocks == tiling.used_cores(),
      "MatMulV3's split-K needs exactly one core for each of the %d blocks, but has %d", blocks,
      tiling.used_cores());
}

void CheckGroups(const v1::MatmulTiling& tiling, Violations& violations) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  violations.Require(ascend.group_n() >= 0, "group_n must be at least 0, not %d", ascend.group_n());
  violations.Require(ascend.group_order() >= 0 && ascend.group_order() <= kLastGroupOrder,
                     "group_order must be 0, 1 or 2, not %d", ascend.group_order());
  violations.Require(tiling.schedule() == v1::SCHEDULE_ROUND_ROBIN ||
                         (ascend.group_n() == 0 && ascend.group_order() == 0),
                     "group_n and group_order must be 0 under %s",
                     v1::Schedule_Name(tiling.schedule()));
}

// Where M or N is unaligned, blocks along that axis must be multiples of 16. With any other block
// size, problems that share the key differ in their number of blocks, and an entry that was checked
// on one problem can be wrong for another.
void CheckSharedBlocks(char axis, bool aligned, int block, Violations& violations) {
  violations.Require(aligned || block % kFractalRows == 0,
                     "singleCore%c %d must be a multiple of 16, since other %c share the key", axis,
                     block, axis);
}

// MatMulV3's last L2 group along an axis takes the blocks that the other groups leave, and must not
// be empty.
void CheckGroupCount(char axis, int64_t extent, int64_t block, int64_t groups, int64_t group,
                     Violations& violations) {
  const int64_t blocks = CeilDiv(extent, std::max<int64_t>(block, 1));
  if (!violations.Require(groups >= 1, "l2%cTileCnt must be at least 1", axis)) return;
  if (group == 0) group = CeilDiv(blocks, groups);
  violations.Require((groups - 1) * group < blocks,
                     "l2%cTileCnt %d groups of %d leave none of the %d blocks for the last", axis,
                     groups, group, blocks);
}

}  // namespace

StockProblem::StockProblem(const v1::Matmul& matmul, const Soc& soc)
    : key(BankKey::Of(matmul)), facts(LargestProblemOfKey(key, matmul), soc) {}

v1::MatmulTiling WithoutIdleCores(const MatmulShape& shape, v1::MatmulTiling tiling) {
  if (std::min({tiling.used_cores(), tiling.single_core_m(), tiling.single_core_n(),
                tiling.single_core_k()}) > 0) {
    tiling.set_used_cores(static_cast<int32_t>(
        std::min<int64_t>(tiling.used_cores(), BlockSchedule(shape, tiling).items())));
  }
  return tiling;
}

bool CheckStockRules(const StockProblem& problem, const Soc& soc, const v1::MatmulTiling& tiling,
                     Violations& violations) {
  if (tiling.ascend().has_deterministic_split_k())
    return CheckDeterministicSplitK(problem, soc, tiling, violations);
  const MatmulShape& shape = problem.facts.shape;
  violations.Require(tiling.used_cores() <= soc.cube_cores,
                     "used_cores %d is above the target's cores, %d", tiling.used_cores(),
                     soc.cube_cores);
  if (!CheckRules(problem.facts, soc, WithoutIdleCores(shape, tiling), violations)) return false;
  violations.Require(tiling.ascend().template_() == v1::ASCEND_TEMPLATE_MDL,
                     "MatMulV3 has only the MDL template");
  violations.Require(tiling.schedule() != v1::SCHEDULE_STREAM_K, "MatMulV3 has no stream-K");
  violations.Require(
      tiling.single_core_m() <= tiling.base_m() && tiling.single_core_n() <= tiling.base_n(),
      "MatMulV3 computes one base tile for each block, but %d x %d is above the base, %d x %d",
      tiling.single_core_m(), tiling.single_core_n(), tiling.base_m(), tiling.base_n());
  CheckGroups(tiling, violations);
  CheckSharedBlocks('M', problem.key.m_aligned, tiling.single_core_m(), violations);
  CheckSharedBlocks('N', problem.key.n_aligned, tiling.single_core_n(), violations);
  if (tiling.schedule() == v1::SCHEDULE_SPLIT_K) {
    CheckSplitK(shape, tiling, violations);
  } else {
    violations.Require(tiling.single_core_k() == shape.k,
                       "MatMulV3 sums over singleCoreK, so that must be K (%d), not %d", shape.k,
                       tiling.single_core_k());
    violations.Advise(problem.key.k_aligned,
                      "the entry is wrong for any other K that rounds up to %d, and shares its key",
                      problem.key.k);
  }
  return true;
}

std::optional<v1::MatmulTiling> ReadBankEntry(const StockProblem& problem, const std::string& line,
                                              Violations& violations) {
  const absl::StatusOr<BankLine> parsed = BankLine::Parse(line);
  const absl::StatusOr<BankEntry> entry = parsed.ok() ? parsed->entry : parsed.status();
  if (!violations.Require(entry.ok(), "bank_entry: %s", entry.status().message())) {
    return std::nullopt;
  }
  const BankKey& key = problem.key;
  CheckKeyOfLine(key, entry->key, parsed->form, parsed->id, violations);
  const BankKnowledge& knowledge = entry->knowledge;
  for (const int buffers : {knowledge.db_l0a, knowledge.db_l0b, knowledge.db_l0c}) {
    violations.Require(buffers == 1 || buffers == 2, "dbL0A, dbL0B and dbL0C must be 1 or 2");
  }
  if (knowledge.tiling_enable == BankKnowledge::kBase) {
    // MatMulV3 ignores a group's height and width unless the entry gives both.
    const bool sized = knowledge.group_m > 0 && knowledge.group_n > 0;
    CheckGroupCount('M', key.m, knowledge.single_core_m, knowledge.groups_m,
                    sized ? knowledge.group_m : 0, violations);
    CheckGroupCount('N', key.n, knowledge.single_core_n, knowledge.groups_n,
                    sized ? knowledge.group_n : 0, violations);
  }
  std::optional<v1::MatmulTiling> tiling = knowledge.Tiling();
  violations.Require(tiling.has_value(), "only tilingEnable 0, 3 and 4 can be judged, not %d",
                     knowledge.tiling_enable);
  return tiling;
}

}  // namespace tiletune::ascend
