#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ops/operator.h"

namespace tiletune {

// The base of an operator whose problems are only a few sizes, and so need no message of their own.
// Its problems are v1::NamedProblem, and its tilings v1::NamedTiling. A subclass says how large the
// operands are, how much work there is, and what the right output is.
class NamedOperator : public Operator {
 public:
  // ProblemPlace has room for this many sizes.
  static constexpr size_t kMostSizes = 4;

  // `sizes` has at most kMostSizes fields. Each is required, and at least 1.
  NamedOperator(std::string name, std::string summary, std::vector<FieldFlag> sizes);

  absl::Status Canonicalise(v1::Problem& problem) const override;
  PackedProblem Pack(const v1::Problem& problem) const override;
  std::string Describe(const v1::Problem& problem) const override;
  absl::Status SetField(v1::Problem& problem, const std::string& field,
                        absl::string_view text) const override;
  FieldTexts CellsOf(const v1::Problem& problem) const override;
  absl::Status KeepConstraints(const v1::Constraints& given, const v1::Problem& problem,
                               v1::Constraints& kept) const override;
  ProblemPlace PlaceOf(const v1::Problem& problem) const override;
  std::string Describe(const v1::Tiling& tiling) const override;
  FieldTexts SettingsOf(const v1::Tiling& tiling) const override;
  SplitPicture PictureOf(const v1::Problem& problem, const v1::Tiling& tiling) const override;
};

// The size of this name in a named problem, or 0 if it has none.
int32_t SizeNamed(const v1::Problem& problem, absl::string_view name);

// Stands in for an operator that this program lacks, so that its stored records can still be listed
// and exported. Its Canonicalise always fails.
const Operator& UnknownOperator();

}  // namespace tiletune
