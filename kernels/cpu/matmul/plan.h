#pragma once

#include <cstdint>

#include "kernels/cpu/amx/ops.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/orientation.h"
#include "kernels/cpu/simd/dot_ops.h"
#include "kernels/cpu/simd/ops.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

// Everything that is fixed once a matmul has its tiling. Boxes and operands are in the loop nest's
// orientation, so a mirrored matmul has M and N, and A and B, exchanged.
struct MatmulPlan : OrientedMatmul {
  MatmulPlan(const v1::Matmul& matmul, const v1::MatmulTiling& chosen);

  // Exchanges A and B if the matmul is mirrored.
  Operands Oriented(Operands operands) const;

  // Writes a box of C from its sums, which may come in several slices.
  void WriteOutput(const Operands& operands, const Block& box, const float* sums, int64_t stride,
                   int64_t slices) const;

  MatmulLayout layout;
  BlockSchedule schedule;
  int64_t lanes;
  const CopyOps& copy_ops;
  const TileKernels& outer_products = OuterProductsForHost();
  const DotOps& dot_ops;
  const StripKernels& strip_kernels = StripKernelsForHost();
  const StripCopyOps& strip_copy_ops = StripCopyOpsForHost();
  const AmxOps* amx_ops = AmxOpsForHost();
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
