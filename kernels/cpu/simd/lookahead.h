#pragma once

#include <cstddef>
#include <cstdint>

namespace tiletune::cpu {

// Prefetches some rows into L2, a few cache lines at a time. Short bursts between the steps of a
// micro-kernel hide behind the arithmetic. A long burst would stall the core, which has buffers for
// only a few outstanding misses.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const std::byte* first_row, int64_t rows, int64_t row_bytes, int64_t stride_bytes)
      : at_(reinterpret_cast<uintptr_t>(first_row) & -kLine),
        row_end_(reinterpret_cast<uintptr_t>(first_row) + row_bytes),
        row_bytes_(row_bytes),
        stride_bytes_(stride_bytes),
        rows_left_(rows) {}

  int64_t rows_left() const { return rows_left_; }

  void Fetch(int64_t lines) {
    uintptr_t at = at_;
    for (; lines > 0 && rows_left_ > 0; --lines) {
      __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);  // NOLINT(*-int-to-ptr)
      at += kLine;
      if (at < row_end_) continue;
      --rows_left_;
      row_end_ += stride_bytes_;
      at = (row_end_ - row_bytes_) & -kLine;
    }
    at_ = at;
  }

 private:
  static constexpr uintptr_t kLine = 64;  // The bytes in a cache line.

  // The addresses are integers because they may lie outside the operand, where a pointer may not.
  uintptr_t at_ = 0, row_end_ = 0;
  int64_t row_bytes_ = 0, stride_bytes_ = 0;
  int64_t rows_left_ = 0;
};

}  // namespace tiletune::cpu
