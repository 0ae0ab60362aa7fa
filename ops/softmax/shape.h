#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ops/operands.h"

namespace tiletune {

// The most sizes in a softmax's shape, as in the vendor's softmax operator.
constexpr int kMaxSoftmaxRank = 8;

// The field that decides how large a softmax's operands are, for error messages.
inline constexpr const char* kSoftmaxSizeFields = "softmax.shape";

// Fills in a softmax's defaults and folds its shape to [A1, R] or [A1, R, A0], with axis 1. An
// error names the field.
absl::Status CanonicaliseSoftmax(v1::Softmax& softmax);

// The sizes of a canonical softmax: `r` is the length of the axis, and `a1` and `a0` are the
// products of the sizes before and after the axis.
struct SoftmaxShape {
  explicit SoftmaxShape(const v1::Softmax& softmax);

  int64_t elements() const { return a1 * r * a0; }

  int64_t a1, r, a0;
  v1::Dtype dtype, out_dtype;
};

}  // namespace tiletune
