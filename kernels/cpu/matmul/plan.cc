#include "kernels/cpu/matmul/plan.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/target.h"
#include "ops/matmul/shape.h"

namespace tiletune::cpu {
namespace {

Region Floats(const float* data, int64_t stride, int64_t rows, int64_t columns) {
  return {.data = reinterpret_cast<const std::byte*>(data),
          .stride = stride,
          .rows = rows,
          .columns = columns};
}

Curve CurveOf(v1::Activation activation) {
  if (activation == v1::ACTIVATION_GELU) return Curve::kGelu;
  if (activation == v1::ACTIVATION_GELU_TANH) return Curve::kGeluTanh;
  return activation == v1::ACTIVATION_SILU ? Curve::kSilu : Curve::kRectifier;
}

// Writes the sums in `args` to a box of C, with the bias, the scales and the activation. The box is
// in the coordinates of the stored C, even for a mirrored matmul.
void RunEpilogue(const MatmulPlan& plan, const Operands& operands, const Block& box,
                 EpilogueArgs args) {
  const MatmulShape& shape = plan.shape;
  if (shape.bias.count > 0) {
    args.bias = static_cast<const std::byte*>(operands.bias) + ByteOffset(shape.bias, 0, 0, box.n0);
    args.bias_element = ElementOf(shape.bias.dtype);
  }
  if (shape.scaled()) args.column_scales = operands.channel_scales + box.n0;
  if (shape.token_scales.count > 0)
    args.row_scales = operands.token_scales + shape.token_scales.Offset(box.batch_item) + box.m0;
  args.curve = CurveOf(shape.activation);
  args.activate = shape.activation != v1::ACTIVATION_NONE;
  args.negative_slope = shape.activation == v1::ACTIVATION_RELU ? 0 : operands.leaky_relu_slope;
  args.out = OutputAt(shape, operands, box);
  args.out_stride = shape.c.stride;
  if (args.sums.data == args.out && args.bias == nullptr && !args.activate && !shape.scaled())
    return;
  plan.copy_ops.epilogue[ElementOf(shape.c.dtype)](args);
}

// Mirrored sums are transposed in squares of this side. Two squares of f32 take 18 KiB and fit L1,
// and the side is a whole number of vectors in every instruction set.
constexpr int64_t kPieceSide = 48;

// Writes one square of a mirrored matmul's sums to C: adds up the slices, then transposes.
void WriteMirrored(const MatmulPlan& plan, const Operands& operands, const Block& piece,
                   EpilogueArgs args) {
  alignas(kLineBytes) std::array<float, kPieceSide * kPieceSide> added;
  alignas(kLineBytes) std::array<float, kPieceSide * kPieceSide> transposed;
  if (args.slices > 1) {
    args.out = reinterpret_cast<std::byte*>(added.data());
    args.out_stride = kPieceSide;
    plan.copy_ops.epilogue[plan.shape.a.dtype == v1::DTYPE_I8 ? kI32 : kF32](args);
    args.sums = Floats(added.data(), kPieceSide, piece.m, piece.n);
  }
  plan.copy_ops.transpose[kF32](args.sums, transposed.data(), kPieceSide);
  RunEpilogue(plan, operands, {.batch_item = piece.batch_item, .m0 = piece.n0, .n0 = piece.m0},
              {.sums = Floats(transposed.data(), kPieceSide, piece.n, piece.m)});
}

}  // namespace

MatmulPlan::MatmulPlan(const v1::Matmul& matmul, const v1::MatmulTiling& chosen)
    : OrientedMatmul(MatmulShape(matmul), chosen),
      layout(*this),
      schedule(shape, tiling),
      lanes(HostInstructionSet().lanes),
      copy_ops(CopyOpsForHost()),
      dot_ops(DotOpsForHost((HostInstructionSet().extensions & kByteDots) != 0)) {}

Operands MatmulPlan::Oriented(Operands operands) const {
  if (mirrored) std::swap(operands.input, operands.weights);
  return operands;
}

void MatmulPlan::WriteOutput(const Operands& operands, const Block& box, const float* sums,
                             int64_t stride, int64_t slices) const {
  EpilogueArgs args = {.sums = Floats(sums, stride, box.m, box.n),
                       .slices = slices,
                       .slice_stride = schedule.split_tiles() * layout.slot};
  if (!mirrored) return RunEpilogue(*this, operands, box, args);
  for (int64_t row = 0; row < box.m; row += kPieceSide) {
    for (int64_t column = 0; column < box.n; column += kPieceSide) {
      const Block piece = {.batch_item = box.batch_item,
                           .m0 = box.m0 + row,
                           .n0 = box.n0 + column,
                           .m = std::min(kPieceSide, box.m - row),
                           .n = std::min(kPieceSide, box.n - column)};
      args.sums = Floats(sums + row * stride + column, stride, piece.m, piece.n);
      WriteMirrored(*this, operands, piece, args);
    }
  }
}

}  // namespace tiletune::cpu
