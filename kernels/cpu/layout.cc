#include "kernels/cpu/layout.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"

namespace tiletune::cpu {
namespace {

int64_t RoundUpToLines(int64_t floats) { return RoundUp(floats, kLineFloats); }

// A row stride of whole cache lines. A multiple of 512 bytes gets one more line, because rows that
// are a large power of two apart would compete for a few cache sets.
int64_t SkewedStride(int64_t floats) {
  const int64_t stride = RoundUpToLines(floats);
  return stride % 128 == 0 ? stride + kLineFloats : stride;
}

void LayOutPanels(const v1::CpuMatmulTiling& cpu, MatmulLayout& layout) {
  // A dot product pads each row of a bf16 A to two whole vectors.
  const bool is_dot = cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT;
  layout.a_stride = SkewedStride(RoundUp(layout.base_k, is_dot ? 2 * kMaxLanes : 1));
  layout.strip_stride = SkewedStride(layout.base_k * cpu.register_n());
  if (cpu.pack_a()) {
    layout.a_panel = layout.base_m * layout.a_stride;
    layout.a_padding = layout.a_panel - layout.base_m * SkewedStride(layout.base_k);
  }
  if (cpu.pack_b()) {
    layout.b_panel = CeilDiv(layout.base_n, cpu.register_n()) * layout.strip_stride;
  } else if (cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_OUTER_PRODUCT) {
    layout.extra = layout.strip_stride;
  } else if (UsesStreams(cpu.micro_kernel())) {
    layout.copies = 1;
    layout.extra = RoundUpToLines(layout.base_m * cpu.streams()) +
                   RoundUpToLines(layout.base_m * RoundUp(layout.base_n, cpu.register_n()));
  }
}

// A's panel ends with a word for each row, where its sums start. Double buffering only prefetches,
// so each panel has one buffer.
void LayOutStripPanels(const v1::CpuMatmulTiling& cpu, Element element, MatmulLayout& layout) {
  const int64_t in_a_word = ArithmeticOf(cpu.micro_kernel()) == kWidening ? 1 : StepDepth(element);
  layout.copies = 1;
  layout.a_stride = SkewedStride(RoundUp(layout.base_k, kStripDepthUnit) / in_a_word);
  layout.strip_stride = SkewedStride(StripBytes(element, layout.base_k) / kFloatBytes);
  if (cpu.pack_a())
    layout.a_panel = layout.base_m * layout.a_stride + RoundUpToLines(layout.base_m);
  if (cpu.pack_b()) layout.b_panel = CeilDiv(layout.base_n, kStripColumns) * layout.strip_stride;
}

}  // namespace

int64_t PackedMatrixBytes(const MatmulShape& shape) {
  return CeilDiv(shape.n, kStripColumns) * StripBytes(ElementOf(shape.b.dtype), shape.k);
}

Element ElementOf(v1::Dtype dtype) {
  switch (dtype) {
    case v1::DTYPE_F16:
      return kF16;
    case v1::DTYPE_BF16:
      return kBf16;
    case v1::DTYPE_I8:
      return kI8;
    case v1::DTYPE_I32:
      return kI32;
    default:
      return kF32;
  }
}

MatmulLayout::MatmulLayout(const OrientedMatmul& matmul) {
  const MatmulShape& shape = matmul.shape;
  const v1::MatmulTiling& tiling = matmul.tiling;
  const v1::CpuMatmulTiling& cpu = tiling.cpu();
  cores = tiling.used_cores();
  base_m = std::min(tiling.base_m(), tiling.single_core_m());
  base_n = std::min(tiling.base_n(), tiling.single_core_n());
  base_k = std::min<int64_t>(tiling.base_k(), tiling.schedule() == v1::SCHEDULE_SPLIT_K
                                                  ? tiling.single_core_k()
                                                  : shape.k);
  copies = tiling.double_buffer() ? 2 : 1;
  slot = RoundUpToLines(int64_t{tiling.single_core_m()} * tiling.single_core_n());
  if (UsesStrips(cpu.micro_kernel())) {
    LayOutStripPanels(cpu, ElementOf(shape.b.dtype), *this);
  } else {
    LayOutPanels(cpu, *this);
  }
  const BlockSchedule blocks(shape, tiling);
  // With a small base_k the sums are revisited often. If the rows of C are also a multiple of 1 KiB
  // apart they evict each other from a few cache sets, so the sums get a buffer of their own.
  const bool crowded = base_k <= 32 && base_k < shape.k && base_m > 2 && shape.c.stride % 256 == 0;
  const bool sums_fit_c =
      ElementBytes(shape.c.dtype) == kFloatBytes && !matmul.mirrored && !crowded;
  if (!sums_fit_c && blocks.whole_tiles() > 0) {
    const bool m_first = tiling.traversal() == v1::TRAVERSAL_M_FIRST;
    sums_of_one_tile = base_k == shape.k;
    sums_stride = SkewedStride(m_first || sums_of_one_tile ? base_n : tiling.single_core_n());
    sums = (m_first && !sums_of_one_tile ? tiling.single_core_m() : base_m) * sums_stride;
  }
  partials = blocks.split_tiles() * blocks.slices() * slot;
}

BufferUse MatmulLayout::Use() const {
  return {.l1 = copies * (a_panel - a_padding + b_panel) * kFloatBytes,
          .l0c = base_m * base_n * kFloatBytes,
          .workspace = partials * kFloatBytes};
}

SoftmaxLayout::SoftmaxLayout(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling)
    : cores(tiling.used_cores()), width(SkewedStride(tiling.tile_a())) {
  const bool narrows = shape.out_dtype != v1::DTYPE_F32;
  switch (tiling.template_()) {
    case v1::SOFTMAX_TEMPLATE_AR_SMALL_R:
      if (narrows) staging = RoundUpToLines(tiling.tile_a() * shape.r);
      [[fallthrough]];
    case v1::SOFTMAX_TEMPLATE_ARA_FULL_LOAD:
      exps = width * shape.r;
      break;
    case v1::SOFTMAX_TEMPLATE_AR_FULL_LOAD:
      // The exponentials need a buffer only for a 16-bit output; an f32 output holds them in place.
      if (narrows) exps = RoundUpToLines(tiling.tile_a() * shape.r);
      // Beyond four pieces, a row and its exponentials in f32 outgrow an L1 of 32 KiB.
      if (shape.r > 4 * kPiece) piece_maxima = RoundUpToLines(CeilDiv(shape.r, kPiece));
      break;
    case v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW:
      shared = RoundUpToLines(2 * TileCount(shape, tiling));
      break;
    default:
      break;
  }
}

BufferUse SoftmaxLayout::Use() const {
  return {.ub = per_core() * kFloatBytes, .workspace = shared * kFloatBytes};
}

}  // namespace tiletune::cpu
