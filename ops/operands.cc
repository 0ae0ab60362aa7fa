#include "ops/operands.h"

#include "absl/strings/str_cat.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune {

int64_t ElementBytes(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_I8) return 1;
  return dtype == v1::DTYPE_F16 || dtype == v1::DTYPE_BF16 ? 2 : 4;
}

bool IsFloat(v1::Dtype dtype) {
  return dtype == v1::DTYPE_F32 || dtype == v1::DTYPE_F16 || dtype == v1::DTYPE_BF16;
}

absl::Status BadType(absl::string_view field, absl::string_view allowed, v1::Dtype given) {
  return absl::InvalidArgumentError(
      absl::StrCat(field, " must be ", allowed, ", not ", Word(given)));
}

absl::StatusOr<v1::Dtype> FloatType(absl::string_view field, v1::Dtype given, v1::Dtype fallback) {
  if (given == v1::DTYPE_UNSPECIFIED) return fallback;
  if (!IsFloat(given)) return BadType(field, "f32, f16 or bf16", given);
  return given;
}

absl::Status RequireOperandsFit(absl::string_view fields, double bytes) {
  if (bytes <= static_cast<double>(kMaxOperandBytes)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(fields, ": the operands take ",
                                                   DescribeBytes(bytes), ", above the limit of ",
                                                   DescribeBytes(kMaxOperandBytes)));
}

}  // namespace tiletune
