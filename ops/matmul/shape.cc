#include "ops/matmul/shape.h"

#include <utility>

#include "api/field_rules.h"
#include "base/status_macros.h"
#include "tiletune/words.h"

namespace tiletune {
namespace {

// The type of an output or a bias. Those of an i8 matmul are i32 unless it has scales.
absl::StatusOr<v1::Dtype> ResultType(absl::string_view field, const v1::Matmul& matmul,
                                     v1::Dtype given, v1::Dtype fallback) {
  if (fallback != v1::DTYPE_I32) return FloatType(field, given, fallback);
  if (given == v1::DTYPE_UNSPECIFIED || given == v1::DTYPE_I32) return v1::DTYPE_I32;
  if (matmul.has_scales() && IsFloat(given)) return given;
  return BadType(
      field,
      matmul.has_scales() ? "i32, f32, f16 or bf16" : "i32 for i8 inputs without matmul.scales",
      given);
}

absl::Status CanonicaliseTypes(v1::Matmul& matmul) {
  if (matmul.dtype() == v1::DTYPE_UNSPECIFIED) matmul.set_dtype(v1::DTYPE_F32);
  const bool integer = matmul.dtype() == v1::DTYPE_I8;
  if (!integer && !IsFloat(matmul.dtype())) {
    return BadType("matmul.dtype", "f32, f16, bf16 or i8", matmul.dtype());
  }
  TT_RETURN_IF_ERROR(RequireKnownValue("matmul.scales", matmul.scales()));
  if (matmul.scales() == v1::SCALES_UNSPECIFIED) matmul.clear_scales();
  if (matmul.has_scales() && !integer) {
    return BadType("matmul.dtype", "i8 with matmul.scales", matmul.dtype());
  }
  const v1::Dtype usual_out = matmul.has_scales() ? v1::DTYPE_BF16
                              : integer           ? v1::DTYPE_I32
                                                  : matmul.dtype();
  TT_ASSIGN_OR_RETURN(const v1::Dtype out,
                      ResultType("matmul.out_dtype", matmul, matmul.out_dtype(), usual_out));
  matmul.set_out_dtype(out);
  TT_ASSIGN_OR_RETURN(
      const v1::Dtype bias,
      ResultType("matmul.bias_dtype", matmul, matmul.bias_dtype(), DefaultBiasType(matmul)));
  matmul.clear_bias_dtype();
  if (matmul.bias()) matmul.set_bias_dtype(bias);

  TT_RETURN_IF_ERROR(RequireKnownValue("matmul.activation", matmul.activation()));
  if (matmul.activation() == v1::ACTIVATION_UNSPECIFIED) matmul.set_activation(v1::ACTIVATION_NONE);
  if (out == v1::DTYPE_I32 && matmul.activation() > v1::ACTIVATION_RELU) {
    return absl::InvalidArgumentError("matmul.activation cannot be " + Word(matmul.activation()) +
                                      " for i8 inputs without matmul.scales");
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
  return RequireOperandsFit(kMatmulSizeFields, bytes);
}

OperandLayout Stored(v1::Dtype dtype, int64_t count, int64_t rows, int64_t columns,
                     bool transposed) {
  if (transposed) std::swap(rows, columns);
  return {.dtype = dtype, .count = count, .rows = rows, .columns = columns, .stride = columns};
}

}  // namespace

absl::Status CanonicaliseMatmul(v1::Matmul& matmul) {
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

v1::Dtype DefaultBiasType(const v1::Matmul& matmul) {
  return matmul.has_scales() ? v1::DTYPE_I32 : matmul.out_dtype();
}

MatmulShape::MatmulShape(const v1::Matmul& matmul)
    : batch(matmul.batch()),
      m(matmul.m()),
      n(matmul.n()),
      k(matmul.k()),
      trans_a(matmul.trans_a()),
      trans_b(matmul.trans_b()),
      packed_b(matmul.b_format() == v1::WEIGHT_FORMAT_PACKED),
      activation(matmul.activation()),
      a(Stored(matmul.dtype(), batch, m, k, trans_a)),
      b(Stored(matmul.dtype(), matmul.shared_b() ? 1 : batch, k, n, trans_b)),
      c(Stored(matmul.out_dtype(), batch, m, n, false)),
      bias(Stored(matmul.bias() ? matmul.bias_dtype() : c.dtype, matmul.bias() ? 1 : 0, 1, n,
                  false)),
      channel_scales(Stored(v1::DTYPE_F32, matmul.has_scales() ? 1 : 0, 1, n, false)),
      token_scales(Stored(v1::DTYPE_F32, matmul.scales() == v1::SCALES_CHANNEL_TOKEN ? batch : 0, 1,
                          m, false)) {
  if (matmul.has_lda()) a.stride = matmul.lda();
  if (matmul.has_ldb()) b.stride = matmul.ldb();
  if (matmul.has_ldc()) c.stride = matmul.ldc();
}

}  // namespace tiletune
