#include "kernels/cpu/matmul/strip_proposals.h"

#include <algorithm>

#include "kernels/cpu/amx/ops.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/rules.h"
#include "ops/sizes.h"

namespace tiletune::cpu {
namespace {

// With one pass along K, a base tile's width only sets how many sums wait for the epilogue. This
// many columns keep them in a near cache, and are enough to pay for setting a base tile up.
constexpr int64_t kUsualWidth = 192;
// Up to this many rows, plain f32 weights are faster to read in place than to pack into strips.
constexpr int64_t kFewRows = 16;

// The tallest tile of each width, unless it holds too few sums to keep the multipliers busy.
void AddRegisterTiles(const MatmulShape& shape, const InstructionSet& isa, bool all,
                      v1::CpuMatmulTiling choice, std::vector<v1::CpuMatmulTiling>& choices) {
  const bool in_place = ReadsAInPlace(choice.micro_kernel(), shape);
  for (int strips = 1; strips <= std::min<int64_t>(kMaxStrips, CeilDiv(shape.n, kStripColumns));
       ++strips) {
    choice.set_register_n(static_cast<int32_t>(strips * kStripColumns));
    choice.set_register_m(kMaxTileRows);
    while (choice.register_m() > 0 && !FitsRegisters(choice, isa))
      choice.set_register_m(choice.register_m() - 1);
    const int sums = choice.register_m() * choice.register_n() / isa.lanes;
    const bool spans_rows = int64_t{2} * choice.register_m() > shape.m;
    if (sums == 0 || (strips > 1 && 2 * sums <= isa.registers - 1 && !spans_rows)) continue;
    if (strips > 2 && choice.register_m() == 1 && !spans_rows) continue;
    for (const bool pack_a : {false, true}) {
      choice.set_pack_a(pack_a);
      if (pack_a ? !in_place || (all && shape.m > choice.register_m()) : in_place)
        choices.push_back(choice);
    }
  }
}

// A register tile of 2x2 AMX tiles loads least for each product. Lower ones are for few rows, where
// the number of strips is the number of streams from memory.
void AddAmxTiles(const MatmulShape& shape, std::vector<v1::CpuMatmulTiling>& choices) {
  v1::CpuMatmulTiling choice;
  choice.set_micro_kernel(v1::CPU_MICRO_KERNEL_STRIP_AMX);
  choice.set_pack_b(!shape.packed_b);
  const auto add = [&](int height, int64_t strips) {
    choice.set_register_m(height * kAmxSide);
    choice.set_register_n(static_cast<int32_t>(strips * kStripColumns));
    // A copy of A starts its rows on cache lines, without which each row of a tile takes two.
    for (const bool pack_a : {false, true}) {
      if (!pack_a && !ReadsAInPlace(choice.micro_kernel(), shape)) continue;
      choice.set_pack_a(pack_a);
      choice.clear_stream_b();
      choices.push_back(choice);
      choice.set_stream_b(true);
      choices.push_back(choice);
    }
  };
  const int64_t strips = CeilDiv(shape.n, kStripColumns);
  if (shape.m > kAmxSide) add(2, std::min<int64_t>(strips, 2));
  if (shape.m <= kAmxSide && strips > 2) add(1, 2);
  if (CeilDiv(shape.m, kAmxSide) <= 3) add(1, std::min<int64_t>(strips, kMaxAmxStrips));
}

// A shallow base tile keeps its strips in L1, and a deep one revisits its sums less often.
Sizes Depths(const MatmulShape& shape, const Target& target, const v1::MatmulTiling& t, bool all) {
  const int64_t k = t.schedule() == v1::SCHEDULE_SPLIT_K ? t.single_core_k() : shape.k;
  const int64_t in_l1 = target.l1_bytes / 2 / (t.cpu().register_n() * ElementBytes(shape.b.dtype));
  Sizes wanted = all ? Sizes{in_l1, 2 * in_l1, 4 * in_l1, 8 * in_l1, 32 * in_l1}
                     : Sizes{in_l1, 4 * in_l1, 32 * in_l1};
  // Packing a B whose rows run along N reads long runs only from a shallow and wide panel.
  if (t.cpu().pack_b() && !shape.trans_b) wanted.back() = in_l1 / 4;
  Sizes depths;
  const int64_t unit = DepthUnit(t.cpu().micro_kernel(), shape.b.dtype);
  for (const int64_t depth : wanted) AddOnce(depths, Balanced(k, depth, unit));
  return depths;
}

}  // namespace

int64_t DepthUnit(v1::CpuMicroKernel kind, v1::Dtype dtype) {
  return UsesAmx(kind) ? AmxDepth(ElementOf(dtype)) : kLineFloats;
}

int64_t BytesOfLoadedA(v1::CpuMicroKernel kind, v1::Dtype dtype, const InstructionSet& isa) {
  if (ArithmeticOf(kind) != kWidening) return ElementBytes(dtype);
  return dtype == v1::DTYPE_I8 && MultipliesBytePairs(isa) ? 2 : kFloatBytes;
}

std::vector<v1::CpuMatmulTiling> ProposeStripKernels(const MatmulShape& shape,
                                                     const InstructionSet& isa, bool all) {
  std::vector<v1::CpuMatmulTiling> choices;
  const v1::Dtype dtype = shape.a.dtype;
  // Plain f16 is widened as it is packed for the other micro-kernels, which does it only once.
  const bool others_win = dtype == v1::DTYPE_F16 || (dtype == v1::DTYPE_F32 && shape.m <= kFewRows);
  if (!shape.packed_b && others_win) return choices;
  v1::CpuMatmulTiling choice;
  choice.set_pack_b(!shape.packed_b);
  for (const v1::CpuMicroKernel kind :
       {v1::CPU_MICRO_KERNEL_STRIP_MATRIX, v1::CPU_MICRO_KERNEL_STRIP_DOT,
        v1::CPU_MICRO_KERNEL_STRIP}) {
    // Dot products of bytes always beat widening. Those of bf16 do not on some Intel processors.
    const bool is_beaten = !choices.empty() && (dtype == v1::DTYPE_I8 || !all);
    if (kind == v1::CPU_MICRO_KERNEL_STRIP && is_beaten) break;
    choice.set_micro_kernel(kind);
    if (HasInstructionsFor(kind, dtype, isa)) AddRegisterTiles(shape, isa, all, choice, choices);
  }
  if (all && (isa.extensions & kAmx) != 0 &&
      HasInstructionsFor(v1::CPU_MICRO_KERNEL_STRIP_AMX, dtype, isa)) {
    AddAmxTiles(shape, choices);
  }
  return choices;
}

// A's panel is read again for each register tile's strips, so it should fit L2. With M first, B's
// panel is read again for each panel of A, and may live in L3.
void ProposeStripBaseTiles(const MatmulShape& shape, const Target& target,
                           const v1::MatmulTiling& tiling, bool all,
                           absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const v1::CpuMatmulTiling& cpu = tiling.cpu();
  const int64_t l2 = target.l2_bytes;
  const int64_t a_bytes = BytesOfLoadedA(cpu.micro_kernel(), shape.a.dtype, target.isa);
  const bool m_first = tiling.traversal() == v1::TRAVERSAL_M_FIRST;
  for (const int64_t k : Depths(shape, target, tiling, all)) {
    Sizes heights;
    // Each further panel of A has plain weights packed once more, so a large one may pay.
    for (const int64_t bytes : all ? Sizes{l2 / 8, l2 / 4, l2 / 2, 2 * l2}
                                   : Sizes{l2 / 4, l2 / 2, cpu.pack_b() ? 2 * l2 : l2 / 2}) {
      AddOnce(heights, Balanced(tiling.single_core_m(), bytes / (k * a_bytes), cpu.register_m()));
    }
    const int64_t column_bytes = k * ElementBytes(shape.b.dtype);
    const Sizes wanted = m_first ? Sizes{l2 / 4 / column_bytes, 4 * l2 / column_bytes}
                         : cpu.pack_b()
                             ? Sizes{target.l1_bytes / 2 / column_bytes, l2 / 8 / column_bytes}
                             : Sizes{kUsualWidth};
    Sizes widths;
    for (const int64_t n : wanted)
      AddOnce(widths, Balanced(tiling.single_core_n(), n, cpu.register_n()));
    for (const int64_t m : heights) {
      for (const int64_t n : widths) visit(m, n, k);
    }
  }
}

}  // namespace tiletune::cpu
