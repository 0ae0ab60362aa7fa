#include "ops/softmax/shape.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "api/field_rules.h"
#include "base/status_macros.h"

namespace tiletune {
namespace {

absl::Status CanonicaliseTypes(v1::Softmax& softmax) {
  TT_ASSIGN_OR_RETURN(const v1::Dtype in,
                      FloatType("softmax.dtype", softmax.dtype(), v1::DTYPE_F32));
  TT_ASSIGN_OR_RETURN(const v1::Dtype out, FloatType("softmax.out_dtype", softmax.out_dtype(), in));
  softmax.set_dtype(in);
  softmax.set_out_dtype(out);
  return absl::OkStatus();
}

}  // namespace

absl::Status CanonicaliseSoftmax(v1::Softmax& softmax) {
  TT_RETURN_IF_ERROR(RequireKnownFields("softmax", softmax));
  TT_RETURN_IF_ERROR(CanonicaliseTypes(softmax));
  const int rank = softmax.shape_size();
  if (rank < 1 || rank > kMaxSoftmaxRank) {
    return absl::InvalidArgumentError(
        absl::StrFormat("softmax.shape must have 1 to %d sizes, not %d", kMaxSoftmaxRank, rank));
  }
  int axis = softmax.has_axis() ? softmax.axis() : -1;
  if (axis < -rank || axis >= rank) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "softmax.axis must be from %d to %d for this shape, not %d", -rank, rank - 1, axis));
  }
  if (axis < 0) axis += rank;

  double before = 1;
  double after = 1;
  for (int i = 0; i < rank; ++i) {
    TT_RETURN_IF_ERROR(RequireAtLeast("each size of softmax.shape", softmax.shape(i), 1));
    if (i != axis) (i < axis ? before : after) *= softmax.shape(i);
  }
  const int r = softmax.shape(axis);
  const auto bytes_each =
      static_cast<double>(ElementBytes(softmax.dtype()) + ElementBytes(softmax.out_dtype()));
  TT_RETURN_IF_ERROR(RequireOperandsFit(kSoftmaxSizeFields, before * r * after * bytes_each));
  if (std::max(before, after) > std::numeric_limits<int32_t>::max()) {
    return absl::InvalidArgumentError(
        "softmax.shape: the sizes on each side of the axis may multiply to at most 2147483647");
  }
  softmax.clear_shape();
  softmax.add_shape(static_cast<int32_t>(before));
  softmax.add_shape(r);
  if (after > 1) softmax.add_shape(static_cast<int32_t>(after));
  softmax.set_axis(1);
  return absl::OkStatus();
}

SoftmaxShape::SoftmaxShape(const v1::Softmax& softmax)
    : a1(softmax.shape(0)),
      r(softmax.shape(1)),
      a0(softmax.shape_size() > 2 ? softmax.shape(2) : 1),
      dtype(softmax.dtype()),
      out_dtype(softmax.out_dtype()) {}

}  // namespace tiletune
