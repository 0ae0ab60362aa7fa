// The types and sizes of operands, as far as all operators share them.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/arithmetic.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune {

// The most memory that a problem's operands may take. It keeps all index arithmetic, even
// M * N * K, within 64 bits.
constexpr int64_t kMaxOperandBytes = 1024 * kGiB;

int64_t ElementBytes(v1::Dtype dtype);

bool IsFloat(v1::Dtype dtype);

// Returns an INVALID_ARGUMENT error that reads "<field> must be <allowed>, not <given>".
absl::Status BadType(absl::string_view field, absl::string_view allowed, v1::Dtype given);

// The type in a field that takes f32, f16 or bf16; `fallback` if the field is unset.
absl::StatusOr<v1::Dtype> FloatType(absl::string_view field, v1::Dtype given, v1::Dtype fallback);

// RESOURCE_EXHAUSTED, naming `fields`, if `bytes` is above kMaxOperandBytes. The count is a double
// because a request's sizes may overflow any integer.
absl::Status RequireOperandsFit(absl::string_view fields, double bytes);

// How an operand lies in memory: `count` matrices of `rows` stored rows each.
struct OperandLayout {
  v1::Dtype dtype = v1::DTYPE_F32;
  int64_t count = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;

  // The offset in elements of the matrix that a batch item uses.
  int64_t Offset(int64_t batch_item) const { return count == 1 ? 0 : batch_item * rows * stride; }
  // From the first element to the last; the last row has no padding.
  int64_t Bytes() const {
    return count == 0 ? 0 : ((count * rows - 1) * stride + columns) * ElementBytes(dtype);
  }
};

}  // namespace tiletune
