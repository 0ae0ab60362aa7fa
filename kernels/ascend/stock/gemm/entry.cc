#include "kernels/ascend/stock/gemm/entry.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "ops/operands.h"

namespace tiletune::ascend {
namespace {

constexpr int64_t kFractal = 16;
// A bound on every field: far beyond any real one, and small enough that a tiling's sizes, which
// are products of the fields, fit an int32.
constexpr int32_t kLargestEntryField = 16384;

constexpr auto kFields = std::to_array({
    std::pair("m_dim", &GemmEntry::m_dim),
    {"n_dim", &GemmEntry::n_dim},
    {"k_dim", &GemmEntry::k_dim},
    {"m_l0", &GemmEntry::m_l0},
    {"n_l0", &GemmEntry::n_l0},
    {"k_l0", &GemmEntry::k_l0},
    {"k_al1", &GemmEntry::k_al1},
    {"k_bl1", &GemmEntry::k_bl1},
    {"m_al1", &GemmEntry::m_al1},
    {"n_bl1", &GemmEntry::n_bl1},
    {"db_al1", &GemmEntry::db_al1},
    {"db_bl1", &GemmEntry::db_bl1},
    {"db_l0c", &GemmEntry::db_l0c},
});

// The fields that the 910B's tiler does not use for a single product, with the values to write.
constexpr auto kFixedFields = std::to_array({
    std::pair("db_l0a", 2),
    {"db_l0b", 2},
    {"db_cub", 2},
    {"batch_dim", 1},
    {"batch_l0", 1},
    {"batch_aub", 1},
    {"batch_bub", 1},
    {"batch_cub", 1},
    {"m_aub", 1},
    {"k_aub", 1},
    {"k_bub", 1},
    {"n_bub", 1},
    {"n_cub", 1},
    {"db_aub", 1},
    {"db_bub", 1},
});

int64_t FractalDepth(const v1::Matmul& matmul) { return 32 / ElementBytes(matmul.dtype()); }

int32_t Narrow(int64_t size) { return static_cast<int32_t>(std::min<int64_t>(size, INT32_MAX)); }

// A block's size along M or N. Along an operand's stored rows, the operator rounds it up to whole
// base tiles.
int64_t BlockSize(int64_t extent, int64_t pieces, int64_t base, bool along_rows) {
  const int64_t unit = along_rows && extent >= base ? base : kFractal;
  return std::min(RoundUp(CeilDiv(extent, pieces), unit), RoundUp(extent, kFractal));
}

// The operator walks so that an operand that stays in L1 over all of K is not loaded again.
v1::Traversal TraversalOf(const v1::MatmulTiling& t) {
  const v1::AscendMatmulTiling& steps = t.ascend();
  const bool holds_a = int64_t{steps.step_ka()} * t.base_k() >= t.single_core_k();
  const bool holds_b = int64_t{steps.step_kb()} * t.base_k() >= t.single_core_k();
  const int64_t m = t.single_core_m();
  const int64_t n = t.single_core_n();
  const bool keeping_a_loads_less = m + n * CeilDiv(m, int64_t{steps.step_m()} * t.base_m()) <
                                    n + m * CeilDiv(n, int64_t{steps.step_n()} * t.base_n());
  return holds_a && (!holds_b || keeping_a_loads_less) ? v1::TRAVERSAL_N_FIRST
                                                       : v1::TRAVERSAL_M_FIRST;
}

}  // namespace

GemmEntry GemmEntry::Of(const v1::Matmul& matmul, const v1::MatmulTiling& tiling) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  const int64_t k_l0 = CeilDiv(tiling.base_k(), FractalDepth(matmul));
  const auto buffers = [](int64_t depth, int64_t across, int64_t along_k) {
    return depth > across * along_k ? 2 : 1;
  };
  return {.m_dim = Narrow(CeilDiv(matmul.m(), tiling.single_core_m())),
          .n_dim = Narrow(CeilDiv(matmul.n(), tiling.single_core_n())),
          .k_dim = Narrow(CeilDiv(matmul.k(), tiling.single_core_k())),
          .m_l0 = Narrow(CeilDiv(tiling.base_m(), kFractal)),
          .n_l0 = Narrow(CeilDiv(tiling.base_n(), kFractal)),
          .k_l0 = Narrow(k_l0),
          .k_al1 = Narrow(k_l0 * ascend.step_ka()),
          .k_bl1 = Narrow(k_l0 * ascend.step_kb()),
          .m_al1 = ascend.step_m(),
          .n_bl1 = ascend.step_n(),
          .db_al1 = buffers(ascend.depth_a1(), ascend.step_m(), ascend.step_ka()),
          .db_bl1 = buffers(ascend.depth_b1(), ascend.step_n(), ascend.step_kb()),
          .db_l0c = ascend.double_buffer_l0c() ? 2 : 1};
}

absl::StatusOr<GemmEntry> GemmEntry::Read(const ParsedBankLine& line) {
  GemmEntry entry;
  for (const auto& [name, field] : kFields) {
    TT_ASSIGN_OR_RETURN(entry.*field, line.Count(name));
    const int32_t most = absl::string_view(name).substr(0, 3) == "db_" ? 2 : kLargestEntryField;
    if (entry.*field < 1 || entry.*field > most) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, " must be from 1 to ", most, ", not ", entry.*field));
    }
  }
  for (const auto& [name, value] : kFixedFields) TT_RETURN_IF_ERROR(line.Count(name).status());
  return entry;
}

Knowledge GemmEntry::Fields() const {
  Knowledge fields(kFixedFields.begin(), kFixedFields.end());
  for (const auto& [name, field] : kFields) fields.emplace_back(name, this->*field);
  std::ranges::sort(fields);
  return fields;
}

v1::MatmulTiling GemmEntry::TilingFor(const v1::Matmul& matmul) const {
  const int64_t depth = FractalDepth(matmul);
  v1::MatmulTiling t;
  t.set_base_m(Narrow(kFractal * m_l0));
  t.set_base_n(Narrow(kFractal * n_l0));
  t.set_base_k(Narrow(depth * k_l0));
  t.set_single_core_m(Narrow(BlockSize(matmul.m(), m_dim, t.base_m(), matmul.trans_a())));
  t.set_single_core_n(Narrow(BlockSize(matmul.n(), n_dim, t.base_n(), !matmul.trans_b())));
  t.set_single_core_k(
      Narrow(std::min<int64_t>(RoundUp(CeilDiv(matmul.k(), k_dim), depth), matmul.k())));
  t.set_used_cores(
      Narrow(CeilDiv(matmul.m(), t.single_core_m()) * CeilDiv(matmul.n(), t.single_core_n()) *
             CeilDiv(matmul.k(), t.single_core_k())));
  t.set_schedule(t.single_core_k() < matmul.k() ? v1::SCHEDULE_SPLIT_K
                                                : v1::SCHEDULE_ONE_BLOCK_PER_CORE);
  t.set_double_buffer(true);
  v1::AscendMatmulTiling& ascend = *t.mutable_ascend();
  ascend.set_template_(v1::ASCEND_TEMPLATE_MDL);
  ascend.set_step_m(m_al1);
  ascend.set_step_n(n_bl1);
  ascend.set_step_ka(Narrow(CeilDiv(k_al1, k_l0)));
  ascend.set_step_kb(Narrow(CeilDiv(k_bl1, k_l0)));
  ascend.set_depth_a1(Narrow(int64_t{ascend.step_ka()} * m_al1 * db_al1));
  ascend.set_depth_b1(Narrow(int64_t{ascend.step_kb()} * n_bl1 * db_bl1));
  ascend.set_double_buffer_l0c(db_l0c == 2);
  t.set_traversal(TraversalOf(t));
  return t;
}

}  // namespace tiletune::ascend
