#include "base/status_macros.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/plan.h"
#include "ops/problem.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

absl::StatusOr<WeightPacker> WeightPacker::Create(const v1::Problem& problem) {
  TT_ASSIGN_OR_RETURN(const v1::Problem canonical, CanonicalProblem(problem));
  if (!canonical.has_matmul()) return absl::InvalidArgumentError("only a matmul has weights");
  return WeightPacker(canonical.matmul());
}

int64_t WeightPacker::packed_bytes() const {
  const MatmulShape shape(matmul_);
  return shape.b.count * PackedMatrixBytes(shape);
}

void WeightPacker::Pack(const void* plain, void* packed) const {
  const MatmulShape shape(matmul_);
  const Element element = ElementOf(shape.b.dtype);
  for (int64_t item = 0; item < shape.b.count; ++item) {
    StripCopyOpsForHost().pack[element](
        {.data = static_cast<const std::byte*>(plain) + ByteOffset(shape.b, item, 0, 0),
         .stride = shape.b.stride,
         .rows = shape.b.rows,
         .columns = shape.b.columns},
        shape.trans_b, static_cast<std::byte*>(packed) + item * PackedMatrixBytes(shape),
        StripBytes(element, shape.k));
  }
}

void WeightPacker::Unpack(const void* packed, void* plain) const {
  const MatmulShape shape(matmul_);
  const Element element = ElementOf(shape.b.dtype);
  for (int64_t item = 0; item < shape.b.count; ++item) {
    StripCopyOpsForHost().unpack[element](
        static_cast<const std::byte*>(packed) + item * PackedMatrixBytes(shape),
        StripBytes(element, shape.k),
        {.stride = shape.b.stride, .rows = shape.b.rows, .columns = shape.b.columns}, shape.trans_b,
        static_cast<std::byte*>(plain) + ByteOffset(shape.b, item, 0, 0));
  }
}

}  // namespace tiletune::cpu
