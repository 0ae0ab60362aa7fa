#include "client/cli/problem_flags.h"

#include <array>

namespace tiletune::cli {

// NOLINTBEGIN(modernize-use-designated-initializers): these read best as tables.

std::span<const FieldFlag> QueryFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"target", "NAME", "A kind of device, such as Ascend910B1 or cpu (default: the daemon's)"},
      {"kernel", "NAME", "The kernel (default: the target's own)"},
      {"kernel_version", "VERSION", "Results of this version (default: the device's)"},
      {"cache_mode", "MODE", "cold (default) or warm weights"},
  });
  return kFlags;
}

std::span<const FieldFlag> MatmulFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"m", "M", "Rows of C", /*required=*/true},
      {"n", "N", "Columns of C", /*required=*/true},
      {"k", "K", "Length of each dot product", /*required=*/true},
      {"batch", "B", "Number of products (default: 1)"},
      {"shared_b", "", "One B serves the whole batch"},
      {"dtype", "TYPE", "f32 (default), f16, bf16 or i8"},
      {"out_dtype", "TYPE", "Type of C (default: --dtype; i32 for i8)"},
      {"trans_a", "", "A is stored [K,M]"},
      {"trans_b", "", "B is stored [N,K], as in linear layers"},
      {"bias", "", "Add a vector of N to every row"},
      {"bias_dtype", "TYPE", "Its type (default: --out-dtype)"},
      {"activation", "NAME", "none (default), relu or leaky_relu"},
      {"lda", "N", "Elements between stored rows of A"},
      {"ldb", "N", "The same for B"},
      {"ldc", "N", "The same for C"},
      {"b_format", "FORMAT", "nd (default) or nz"},
  });
  return kFlags;
}

std::span<const FieldFlag> SoftmaxFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"shape", "SIZES", "Such as 8,151936 or 8x151936", /*required=*/true},
      {"axis", "N", "Negative counts from the end (default: -1)"},
      {"dtype", "TYPE", "f32 (default), f16 or bf16"},
      {"out_dtype", "TYPE", "Type of the result (default: --dtype)"},
  });
  return kFlags;
}

std::span<const FieldFlag> CommonConstraintFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"max_cores", "N", "The most cores to use"},
      {"double_buffer", "on|off", "Require or forbid double buffering"},
      {"max_workspace_bytes", "SIZE", "The most memory for shared partial results"},
      {"deterministic", "", "Require the same bits on every run"},
  });
  return kFlags;
}

std::span<const FieldFlag> MatmulConstraintFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"base_m", "RANGE", "Such as 64, 32..128 or ..128"},
      {"base_n", "RANGE", "Likewise"},
      {"base_k", "RANGE", "Likewise"},
      {"single_core_m", "RANGE", "Likewise, for a block"},
      {"single_core_n", "RANGE", "Likewise"},
      {"single_core_k", "RANGE", "Likewise"},
      {"align_m", "N", "Split M only at multiples of this"},
      {"align_n", "N", "The same for N"},
      {"align_k", "N", "The same for K"},
      {"max_l1_bytes", "SIZE", "The most for a core's panels of A and B"},
      {"max_l0c_bytes", "SIZE", "The most for a base tile's accumulators"},
      {"traversal", "ORDER", "m_first or n_first"},
      {"split_k", "on|off", "Require or forbid splitting K"},
      {"schedules", "LIST", "Of one_block_per_core, round_robin, split_k, stream_k"},
  });
  return kFlags;
}

std::span<const FieldFlag> SoftmaxConstraintFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"max_ub_bytes", "SIZE", "The most for a core's buffers"},
      {"softmax_templates", "LIST", "Such as ar_full_load,ar_recompute"},
  });
  return kFlags;
}

std::span<const FieldFlag> FilterFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"target", "NAME", "Only this target"},
      {"kernel", "NAME", "Only this kernel"},
      {"kernel_version", "VERSION", "Only this version"},
      {"op", "OP", "Only matmul or softmax"},
  });
  return kFlags;
}

// NOLINTEND(modernize-use-designated-initializers)

}  // namespace tiletune::cli
