// A line of a CANN knowledge bank, from which the stock MatMulV3 operator takes its tiling.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/ascend/stock/bank_operator.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

inline constexpr const char* kStockKernel = "MatMulV3";

// The tiling in a bank's entry, which the vendor calls its "knowledge".
struct BankKnowledge {
  // The values of `tiling_enable` for the templates that can be tuned.
  static constexpr int32_t kBase = 0;
  static constexpr int32_t kDeterministicSplitK = 3;
  static constexpr int32_t kMultiCoreSplitK = 4;

  // The knowledge that a bank entry holds for a tiling, which must be legal for the key.
  static BankKnowledge Of(const BankKey& key, const v1::MatmulTiling& tiling);

  // Nothing for an entry of any other template.
  std::optional<v1::MatmulTiling> Tiling() const;

  int32_t used_cores = 0, single_core_m = 0, single_core_n = 0, single_core_k = 0;
  int32_t base_m = 0, base_n = 0, base_k = 0;
  int32_t depth_a1 = 0, depth_b1 = 0, step_m = 0, step_n = 0, iterate_order = 0;
  int32_t step_ka = 0, step_kb = 0, db_l0a = 0, db_l0b = 0, db_l0c = 0;
  int32_t groups_m = 0, groups_n = 0, group_m = 0, group_n = 0, group_order = 0;
  int32_t tiling_enable = 0;
};

struct BankEntry {
  // Fails if the line is for another operator or for a batch, or lacks a field.
  static absl::StatusOr<BankEntry> Read(const ascend::ParsedBankLine& line);

  std::string ToLine() const;

  BankKey key;
  BankKnowledge knowledge;
};

// A line of a bank, as far as it can be read: another tool may have written it.
struct BankLine {
  // Parses one line of a bank. Fails only if the line is not a JSON object.
  static absl::StatusOr<BankLine> Parse(absl::string_view line);

  absl::Status form;  // As ParsedBankLine::form.
  std::optional<double> id;
  absl::StatusOr<BankEntry> entry;  // An error if the line is for another operator, or a batch.
};

}  // namespace tiletune
