#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ops/operands.h"

namespace tiletune {

// The fields that decide how large a matmul's operands are, for error messages.
inline constexpr const char* kMatmulSizeFields = "matmul.m, n, k and batch";

// Fills in a matmul's defaults and clears what has no effect. An error names the field.
absl::Status CanonicaliseMatmul(v1::Matmul& matmul);

// The type that a matmul's bias has unless `bias_dtype` names another.
v1::Dtype DefaultBiasType(const v1::Matmul& matmul);

// Whether an activation is a curve, as GELU and SiLU are, and not two straight lines.
inline bool IsSmooth(v1::Activation activation) { return activation > v1::ACTIVATION_LEAKY_RELU; }

// The sizes and operand layouts of a canonical matmul.
struct MatmulShape {
  explicit MatmulShape(const v1::Matmul& matmul);

  // Whether the matmul is W8A8: its i32 sums are scaled into a float output.
  bool scaled() const { return channel_scales.count > 0; }

  int64_t batch, m, n, k;
  bool trans_a, trans_b;
  bool packed_b;  // Whether B is in the CPU's packed format. `b` is then the layout before packing.
  v1::Activation activation;
  OperandLayout a, b, c;
  OperandLayout bias;  // The bias's layout, whose count is 0 without a bias.
  OperandLayout channel_scales, token_scales;  // Each has a count of 0 if it is absent.
};

}  // namespace tiletune
