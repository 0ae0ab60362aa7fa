#include "proto/problem.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "proto/describe.h"
#include "proto/field_rules.h"
#include "proto/words.h"

namespace tiletune {
namespace {

constexpr int kMaxSoftmaxRank = 8;

bool IsFloat(v1::Dtype dtype) {
  return dtype == v1::DTYPE_F32 || dtype == v1::DTYPE_F16 || dtype == v1::DTYPE_BF16;
}

absl::Status BadType(absl::string_view field, absl::string_view allowed, v1::Dtype given) {
  return absl::InvalidArgumentError(
      absl::StrCat(field, " must be ", allowed, ", not ", Word(given)));
}

// The type of an output or a bias, which is i32 for i8 inputs and a float for the others.
absl::StatusOr<v1::Dtype> ResultType(absl::string_view field, v1::Dtype given, v1::Dtype fallback) {
  if (given == v1::DTYPE_UNSPECIFIED) return fallback;
  if (fallback == v1::DTYPE_I32) {
    if (given != v1::DTYPE_I32) return BadType(field, "i32 for i8 inputs", given);
  } else if (!IsFloat(given)) {
    return BadType(field, "f32, f16 or bf16", given);
  }
  return given;
}

// In double, because the sizes may be large enough to overflow any integer.
absl::Status RequireFits(absl::string_view fields, double bytes) {
  if (bytes <= static_cast<double>(kMaxOperandBytes)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(fields, ": the operands take ",
                                                   DescribeBytes(bytes), ", above the limit of ",
                                                   DescribeBytes(kMaxOperandBytes)));
}

absl::Status CanonicaliseTypes(v1::Matmul& matmul) {
  if (matmul.dtype() == v1::DTYPE_UNSPECIFIED) matmul.set_dtype(v1::DTYPE_F32);
  const bool integer = matmul.dtype() == v1::DTYPE_I8;
  if (!integer && !IsFloat(matmul.dtype())) {
    return BadType("matmul.dtype", "f32, f16, bf16 or i8", matmul.dtype());
  }
  TT_ASSIGN_OR_RETURN(const v1::Dtype out, ResultType("matmul.out_dtype", matmul.out_dtype(),
                                                      integer ? v1::DTYPE_I32 : matmul.dtype()));
  matmul.set_out_dtype(out);
  TT_ASSIGN_OR_RETURN(const v1::Dtype bias,
                      ResultType("matmul.bias_dtype", matmul.bias_dtype(), out));
  matmul.clear_bias_dtype();
  if (matmul.bias()) matmul.set_bias_dtype(bias);

  TT_RETURN_IF_ERROR(RequireKnownValue("matmul.activation", matmul.activation()));
  if (matmul.activation() == v1::ACTIVATION_UNSPECIFIED) matmul.set_activation(v1::ACTIVATION_NONE);
  if (integer && matmul.activation() == v1::ACTIVATION_LEAKY_RELU) {
    return absl::InvalidArgumentError("matmul.activation cannot be leaky_relu for i8 inputs");
  }
  return absl::OkStatus();
}

absl::Status CanonicaliseLayout(v1::Matmul& matmul) {
  TT_RETURN_IF_ERROR(RequireKnownValue("matmul.b_format", matmul.b_format()));
  if (matmul.b_format() == v1::WEIGHT_FORMAT_UNSPECIFIED) matmul.set_b_format(v1::WEIGHT_FORMAT_ND);

  const MatmulShape shape(matmul);
  TT_RETURN_IF_ERROR(RequireAtLeast("matmul.lda", shape.a.stride, shape.a.columns));
  TT_RETURN_IF_ERROR(RequireAtLeast("matmul.ldb", shape.b.stride, shape.b.columns));
  TT_RETURN_IF_ERROR(RequireAtLeast("matmul.ldc", shape.c.stride, shape.c.columns));
  if (shape.a.stride == shape.a.columns) matmul.clear_lda();
  if (shape.b.stride == shape.b.columns) matmul.clear_ldb();
  if (shape.c.stride == shape.c.columns) matmul.clear_ldc();

  double bytes = 0;
  for (const OperandLayout* operand : {&shape.a, &shape.b, &shape.c}) {
    bytes += static_cast<double>(operand->count * operand->rows) *
             static_cast<double>(operand->stride * ElementBytes(operand->dtype));
  }
  return RequireFits("matmul.m, n, k and batch", bytes);
}

absl::Status Canonicalise(v1::Matmul& matmul) {
  TT_RETURN_IF_ERROR(RequireKnownFields("matmul", matmul));
  if (!matmul.has_batch()) matmul.set_batch(1);
  TT_RETURN_IF_ERROR(RequireAtLeast("matmul.m", matmul.m(), 1));
  TT_RETURN_IF_ERROR(RequireAtLeast("matmul.n", matmul.n(), 1));
  TT_RETURN_IF_ERROR(RequireAtLeast("matmul.k", matmul.k(), 1));
  TT_RETURN_IF_ERROR(RequireAtLeast("matmul.batch", matmul.batch(), 1));
  if (matmul.batch() == 1) matmul.set_shared_b(false);
  TT_RETURN_IF_ERROR(CanonicaliseTypes(matmul));
  return CanonicaliseLayout(matmul);
}

absl::Status CanonicaliseTypes(v1::Softmax& softmax) {
  TT_ASSIGN_OR_RETURN(const v1::Dtype in,
                      ResultType("softmax.dtype", softmax.dtype(), v1::DTYPE_F32));
  TT_ASSIGN_OR_RETURN(const v1::Dtype out,
                      ResultType("softmax.out_dtype", softmax.out_dtype(), in));
  softmax.set_dtype(in);
  softmax.set_out_dtype(out);
  return absl::OkStatus();
}

absl::Status Canonicalise(v1::Softmax& softmax) {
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
  TT_RETURN_IF_ERROR(RequireFits("softmax.shape", before * r * after * bytes_each));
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

OperandLayout Stored(v1::Dtype dtype, int64_t count, int64_t rows, int64_t columns,
                     bool transposed) {
  if (transposed) std::swap(rows, columns);
  return {.dtype = dtype, .count = count, .rows = rows, .columns = columns, .stride = columns};
}

}  // namespace

absl::Status CanonicaliseProblem(v1::Problem& problem) {
  TT_RETURN_IF_ERROR(RequireKnownFields("problem", problem));
  if (problem.has_matmul()) return Canonicalise(*problem.mutable_matmul());
  if (problem.has_softmax()) return Canonicalise(*problem.mutable_softmax());
  return absl::InvalidArgumentError("problem must hold a matmul or a softmax");
}

absl::StatusOr<v1::Problem> CanonicalProblem(const v1::Problem& problem) {
  v1::Problem canonical = problem;
  TT_RETURN_IF_ERROR(CanonicaliseProblem(canonical));
  return canonical;
}

int64_t ElementBytes(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_I8) return 1;
  return dtype == v1::DTYPE_F16 || dtype == v1::DTYPE_BF16 ? 2 : 4;
}

MatmulShape::MatmulShape(const v1::Matmul& matmul)
    : batch(matmul.batch()),
      m(matmul.m()),
      n(matmul.n()),
      k(matmul.k()),
      trans_a(matmul.trans_a()),
      trans_b(matmul.trans_b()),
      activation(matmul.activation()),
      a(Stored(matmul.dtype(), batch, m, k, trans_a)),
      b(Stored(matmul.dtype(), matmul.shared_b() ? 1 : batch, k, n, trans_b)),
      c(Stored(matmul.out_dtype(), batch, m, n, false)),
      bias(Stored(matmul.bias() ? matmul.bias_dtype() : c.dtype, matmul.bias() ? 1 : 0, 1, n,
                  false)) {
  if (matmul.has_lda()) a.stride = matmul.lda();
  if (matmul.has_ldb()) b.stride = matmul.ldb();
  if (matmul.has_ldc()) c.stride = matmul.ldc();
}

SoftmaxShape::SoftmaxShape(const v1::Softmax& softmax)
    : a1(softmax.shape(0)),
      r(softmax.shape(1)),
      a0(softmax.shape_size() > 2 ? softmax.shape(2) : 1),
      dtype(softmax.dtype()),
      out_dtype(softmax.out_dtype()) {}

int64_t OperandBytes(const v1::Problem& problem) {
  if (problem.has_softmax()) {
    const SoftmaxShape shape(problem.softmax());
    return shape.elements() * (ElementBytes(shape.dtype) + ElementBytes(shape.out_dtype));
  }
  const MatmulShape shape(problem.matmul());
  return shape.a.Bytes() + shape.b.Bytes() + shape.c.Bytes() + shape.bias.Bytes();
}

}  // namespace tiletune
