#include "kernels/ascend/stock/matmul_v3/bank_entry.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "kernels/ascend/stock/matmul_v3/description.h"

namespace tiletune {
namespace {

// The fields of an entry's knowledge, in the order in which the vendor's files have them.
constexpr auto kKnowledge = std::to_array({
    std::pair("usedCoreNum", &BankKnowledge::used_cores),
    {"singleCoreM", &BankKnowledge::single_core_m},
    {"singleCoreN", &BankKnowledge::single_core_n},
    {"singleCoreK", &BankKnowledge::single_core_k},
    {"baseM", &BankKnowledge::base_m},
    {"baseN", &BankKnowledge::base_n},
    {"baseK", &BankKnowledge::base_k},
    {"depthA1", &BankKnowledge::depth_a1},
    {"depthB1", &BankKnowledge::depth_b1},
    {"stepM", &BankKnowledge::step_m},
    {"stepN", &BankKnowledge::step_n},
    {"iterateOrder", &BankKnowledge::iterate_order},
    {"stepKa", &BankKnowledge::step_ka},
    {"stepKb", &BankKnowledge::step_kb},
    {"dbL0A", &BankKnowledge::db_l0a},
    {"dbL0B", &BankKnowledge::db_l0b},
    {"dbL0C", &BankKnowledge::db_l0c},
    {"l2MTileCnt", &BankKnowledge::groups_m},
    {"l2NTileCnt", &BankKnowledge::groups_n},
    {"l2MTileBlock", &BankKnowledge::group_m},
    {"l2NTileBlock", &BankKnowledge::group_n},
    {"l2IterateOrder", &BankKnowledge::group_order},
    {"tilingEnable", &BankKnowledge::tiling_enable},
});

}  // namespace

BankKnowledge BankKnowledge::Of(const BankKey& key, const v1::MatmulTiling& tiling) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  const bool splits = tiling.schedule() == v1::SCHEDULE_SPLIT_K;
  // How many groups an axis has, and how many blocks are in each. The split-K templates read
  // neither number.
  const auto groups = [&](int64_t extent, int64_t block, int64_t wanted) {
    const int64_t blocks = splits ? 1 : CeilDiv(extent, block);
    const int64_t size = wanted > 0 ? std::min(wanted, blocks) : blocks;
    return std::pair(static_cast<int32_t>(CeilDiv(blocks, size)), static_cast<int32_t>(size));
  };
  const auto [groups_m, group_m] = groups(key.m, tiling.single_core_m(), tiling.group_m());
  const auto [groups_n, group_n] = groups(key.n, tiling.single_core_n(), ascend.group_n());
  return {.used_cores = tiling.used_cores(),
          .single_core_m = tiling.single_core_m(),
          .single_core_n = tiling.single_core_n(),
          .single_core_k = tiling.single_core_k(),
          .base_m = tiling.base_m(),
          .base_n = tiling.base_n(),
          .base_k = tiling.base_k(),
          .depth_a1 = ascend.depth_a1(),
          .depth_b1 = ascend.depth_b1(),
          .step_m = ascend.step_m(),
          .step_n = ascend.step_n(),
          .iterate_order = tiling.traversal() == v1::TRAVERSAL_M_FIRST ? 0 : 1,
          .step_ka = ascend.step_ka(),
          .step_kb = ascend.step_kb(),
          .db_l0a = tiling.double_buffer() ? 2 : 1,
          .db_l0b = tiling.double_buffer() ? 2 : 1,
          .db_l0c = ascend.double_buffer_l0c() ? 2 : 1,
          .groups_m = groups_m,
          .groups_n = groups_n,
          .group_m = group_m,
          .group_n = group_n,
          .group_order = ascend.group_order(),
          .tiling_enable = !splits                          ? kBase
                           : ascend.deterministic_split_k() ? kDeterministicSplitK
                                                            : kMultiCoreSplitK};
}

std::optional<v1::MatmulTiling> BankKnowledge::Tiling() const {
  if (tiling_enable != kBase && tiling_enable != kDeterministicSplitK &&
      tiling_enable != kMultiCoreSplitK)
    return std::nullopt;
  v1::MatmulTiling tiling;
  tiling.set_schedule(tiling_enable == kBase ? v1::SCHEDULE_ROUND_ROBIN : v1::SCHEDULE_SPLIT_K);
  tiling.set_used_cores(used_cores);
  tiling.set_single_core_m(single_core_m);
  tiling.set_single_core_n(single_core_n);
  tiling.set_single_core_k(single_core_k);
  tiling.set_base_m(base_m);
  tiling.set_base_n(base_n);
  tiling.set_base_k(base_k);
  tiling.set_traversal(iterate_order == 0 ? v1::TRAVERSAL_M_FIRST : v1::TRAVERSAL_N_FIRST);
  tiling.set_double_buffer(db_l0a == 2 && db_l0b == 2);
  v1::AscendMatmulTiling& ascend = *tiling.mutable_ascend();
  ascend.set_template_(v1::ASCEND_TEMPLATE_MDL);
  ascend.set_step_m(step_m);
  ascend.set_step_n(step_n);
  ascend.set_step_ka(step_ka);
  ascend.set_step_kb(step_kb);
  ascend.set_depth_a1(depth_a1);
  ascend.set_depth_b1(depth_b1);
  ascend.set_double_buffer_l0c(db_l0c == 2);
  if (tiling_enable == kDeterministicSplitK) ascend.set_deterministic_split_k(true);
  if (tiling_enable == kBase) {
    if (groups_m > 1) tiling.set_group_m(group_m);
    if (groups_n > 1 && group_n > 0) ascend.set_group_n(group_n);
    if (group_order > 0) ascend.set_group_order(group_order);
  }
  return tiling;
}

absl::StatusOr<BankEntry> BankEntry::Read(const ascend::ParsedBankLine& line) {
  BankEntry entry;
  TT_ASSIGN_OR_RETURN(entry.key, line.KeyFor(kStockKernel));
  for (const auto& [name, field] : kKnowledge) {
    TT_ASSIGN_OR_RETURN(entry.knowledge.*field, line.Count(name));
  }
  return entry;
}

std::string BankEntry::ToLine() const {
  ascend::Knowledge fields;
  for (const auto& [name, field] : kKnowledge) fields.emplace_back(name, knowledge.*field);
  return ascend::FormatBankLine(kStockKernel, key, fields);
}

absl::StatusOr<BankLine> BankLine::Parse(absl::string_view line) {
  TT_ASSIGN_OR_RETURN(const auto parsed, ascend::ParsedBankLine::Parse(line));
  return BankLine{.form = parsed.form, .id = parsed.id, .entry = BankEntry::Read(parsed)};
}

}  // namespace tiletune
