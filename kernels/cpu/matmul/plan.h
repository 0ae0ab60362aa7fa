#pragma once

#include <cstdint>

#include "tiletune/cpu_kernel.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/orientation.h"
#include "kernels/cpu/simd/ops.h"
#include "ops/matmul/block_schedule.h"
#include "ops/operands.h"
#include "ops/matmul/shape.h"

namespace tiletune::cpu {

// All that is fixed once a matmul has its tiling. Boxes and operands are as oriented.
struct MatmulPlan : OrientedMatmul {
  MatmulPlan(const v1::Matmul& matmul, const v1::MatmulTiling& chosen);

  Operands Oriented(Operands operands) const;

  // Writes a box of C from its sums, which may come in several slices.
  void WriteOutput(const Operands& operands, const Block& box, const float* sums, int64_t stride,
                   int64_t slices) const;

  MatmulLayout layout;
  BlockSchedule schedule;
  int64_t lanes;
  const CopyOps& copy_ops;
  const TileOps& tile_ops;
};

inline int64_t ByteOffset(const OperandLayout& operand, int64_t batch_item, int64_t row,
                          int64_t column) {
  return (operand.Offset(batch_item) + row * operand.stride + column) * ElementBytes(operand.dtype);
}

inline std::byte* OutputAt(const MatmulShape& shape, const Operands& operands, const Block& box) {
  return static_cast<std::byte*>(operands.output) +
         ByteOffset(shape.c, box.batch_item, box.m0, box.n0);
}

}  // namespace tiletune::cpu
