#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/simd/ops.h"
#include "ops/matmul/shape.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

// Makes a W8A8 matmul's A and its token scales from floats.
class RowQuantiser {
 public:
  // Absent unless the problem has token scales, and its A is dense and not transposed.
  static std::optional<RowQuantiser> For(const v1::Problem& problem, const v1::Tiling& tiling);

  int64_t buffer_bytes() const;

  // Returns `operands` with their input rounded into `buffer`, which may have any alignment. Unless
  // `full_range`, the rows are bounded where that makes the product faster.
  Operands Run(Operands operands, Element element, bool full_range, std::byte* buffer,
               ThreadPool& pool) const;

 private:
  RowQuantiser(const MatmulShape& shape, int cores);

  int64_t rows_, columns_;
  int cores_;
  bool bounds_;
};

}  // namespace tiletune::cpu
