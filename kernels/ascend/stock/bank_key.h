#pragma once

#include <cstdint>
#include <string>

#include "tiletune/v1/problem.pb.h"

namespace tiletune {

// The key under which a stock matmul operator looks a problem up in its bank. All three operators
// have the same fields. Sizes are rounded up and bf16 counts as f16, so problems share keys.
struct BankKey {
  // The vendor's codes for types and layouts.
  static constexpr int64_t kF32 = 0;
  static constexpr int64_t kF16 = 1;
  static constexpr int64_t kI8 = 2;
  static constexpr int64_t kBf16 = 27;
  static constexpr int64_t kNd = 2;
  static constexpr int64_t kNz = 29;

  // The bank key of a canonical matmul, which must have no batch and no size above kLargestSize.
  static BankKey Of(const v1::Matmul& matmul);
  // The largest size that still fits an int32 when a key has rounded it up.
  static constexpr int64_t kLargestSize = INT32_MAX - 32;

  // The vendor's own packed struct of 183 bytes, which its loader compares, and their hash.
  std::string Bytes() const;
  uint32_t Id() const;

  // The largest problem that has this key's sizes, types and layouts.
  v1::Matmul Problem() const;

  bool operator==(const BankKey&) const = default;

  int64_t m = 0, k = 0, n = 0;
  int64_t a_dtype = 0, b_dtype = 0, out_dtype = 0;
  int64_t a_format = 0, b_format = 0, out_format = 0;
  bool trans_a = false, trans_b = false;
  bool bias = false;  // For W8A8, only an i32 bias counts.
  bool m_aligned = false, k_aligned = false, n_aligned = false;
  bool per_channel = false;  // The problem is W8A8, with a scale for each column.
  bool doubles_ub = true;    // Whether aub_double_num and bub_double_num are both 1, or both 0.
};

}  // namespace tiletune
