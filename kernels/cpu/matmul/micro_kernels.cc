#include "kernels/cpu/matmul/micro_kernels.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/strip_proposals.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/simd/ops.h"
#include "kernels/cpu/simd/stream_ops.h"
#include "ops/matmul/shape.h"
#include "ops/sizes.h"

namespace tiletune::cpu {
namespace {

constexpr v1::CpuMicroKernel kOuter = v1::CPU_MICRO_KERNEL_OUTER_PRODUCT;
constexpr v1::CpuMicroKernel kColumn = v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT;
constexpr v1::CpuMicroKernel kDot = v1::CPU_MICRO_KERNEL_DOT_PRODUCT;

// Dot and column products avoid transposing B. They are proposed for a side of up to this many
// vectors; with a longer side, the transposing is too small a share of the work to matter.
constexpr int64_t kFewVectors = 32;
// Beyond this many rows, packing B costs less than revisiting the sums after every few rows of B.
constexpr int64_t kMostStreamedRows = 96;
// With more rows, an outer product rereads B so often that its stride can cost more than packing
// would. The prior cannot tell when, so reading B in place is left to tuning.
constexpr int64_t kMostRowsInPlace = 32;

int32_t WholeUnits(int64_t size, int64_t extent, int64_t unit, int64_t most) {
  return static_cast<int32_t>(
      std::clamp<int64_t>(size / unit, 1, std::min(CeilDiv(extent, unit), most)) * unit);
}

}  // namespace

void FitRegisterTile(const MatmulShape& shape, const InstructionSet& isa,
                     v1::CpuMatmulTiling& cpu) {
  if (UsesAmx(cpu.micro_kernel()) && !HasInstructionsFor(cpu.micro_kernel(), shape.a.dtype, isa))
    ReplaceAmx(shape, isa, cpu);
  if (UsesStrips(cpu.micro_kernel())) {
    // A strip micro-kernel balances its own rows, so only another processor's tile needs changing.
    if (!HasInstructionsFor(cpu.micro_kernel(), shape.a.dtype, isa))
      cpu.set_micro_kernel(v1::CPU_MICRO_KERNEL_STRIP);
    if (!FitsRegisters(cpu, isa)) cpu.set_register_n(kStripColumns);
    while (!FitsRegisters(cpu, isa) && cpu.register_m() > 1)
      cpu.set_register_m(cpu.register_m() - 1);
    if (!ReadsAInPlace(cpu.micro_kernel(), shape)) cpu.set_pack_a(true);
    return;
  }
  if (UsesStreams(cpu.micro_kernel())) {
    const Element element = ElementOf(shape.b.dtype);
    int rows = kMaxTileRows;
    while (!StreamTileFits(element, rows, isa.registers)) --rows;
    cpu.set_register_m(rows);
    cpu.set_register_n(StreamVectors(element) * isa.lanes);
    return;
  }
  const RegisterLimits limits = LimitsOf(cpu.micro_kernel(), isa);
  const bool column = cpu.micro_kernel() == kColumn;
  if (column) {
    cpu.set_register_m(WholeUnits(cpu.register_m(), shape.m, limits.unit_m, limits.most_m));
  } else {
    cpu.set_register_n(WholeUnits(cpu.register_n(), shape.n, limits.unit_n, limits.most_n));
  }
  const auto set =
      column ? &v1::CpuMatmulTiling::set_register_n : &v1::CpuMatmulTiling::set_register_m;
  for (int most = column ? limits.most_n : limits.most_m; most > 0; --most) {
    (cpu.*set)(static_cast<int32_t>(Balanced(column ? shape.n : shape.m, most, 1)));
    if (FitsRegisters(cpu, isa)) return;
  }
}

namespace {

class MicroKernelLister {
 public:
  MicroKernelLister(const MatmulShape& shape, const InstructionSet& isa, bool all)
      : shape_(shape), isa_(isa), all_(all) {}

  std::vector<v1::CpuMatmulTiling> List() && {
    // With 16 registers, a register tile four vectors wide has room for only two rows, so that
    // width is proposed only for problems with a side of one or two.
    const bool many_registers = isa_.registers > 16;
    const int widest = many_registers || std::min(shape_.m, shape_.n) <= 2 ? kMaxTileWidth : 3;
    for (int vectors = 2; vectors <= widest; ++vectors) AddProducts(vectors * isa_.lanes);
    if (shape_.trans_b && (IsShort(shape_.m) || IsShort(shape_.n))) {
      for (const int columns : {many_registers ? 4 : 3, many_registers ? 6 : 4, kMaxDotColumns}) {
        AddEachPackingOfA(kDot, columns, false);
      }
    }
    if (!shape_.trans_b && shape_.m <= kMostStreamedRows) AddStreams();
    return std::move(choices_);
  }

 private:
  // Memory is read fastest in few streams, but more of them revisit the sums less often.
  void AddStreams() {
    v1::CpuMatmulTiling choice;
    choice.set_micro_kernel(v1::CPU_MICRO_KERNEL_STREAM_PRODUCT);
    choice.set_pack_a(true);
    FitRegisterTile(shape_, isa_, choice);
    if (shape_.n < choice.register_n()) return;
    for (const int64_t streams : all_ ? Sizes{4, 6, 8, 12, 16, 24, 32} : Sizes{6, 8, 12, 24}) {
      choice.set_streams(static_cast<int32_t>(streams));
      choices_.push_back(choice);
    }
  }

  bool IsShort(int64_t extent) const { return extent <= kFewVectors * isa_.lanes; }
  bool IsF32() const { return shape_.a.dtype == v1::DTYPE_F32; }

  void AddProducts(int side) {
    AddEachPackingOfA(kOuter, side, true);
    if (!shape_.trans_b && (all_ || shape_.m <= kMostRowsInPlace))
      AddEachPackingOfA(kOuter, side, false);
    if ((shape_.trans_b && IsShort(shape_.m) && 2 * shape_.m >= isa_.lanes) ||
        (shape_.trans_a && all_)) {
      const bool pack_b = !IsF32() || !shape_.trans_b;
      Add(kColumn, side, true, pack_b);
      if (shape_.trans_a) Add(kColumn, side, false, pack_b);
    }
  }

  void AddEachPackingOfA(v1::CpuMicroKernel kind, int side, bool pack_b) {
    const bool a_in_place = IsF32() && !shape_.trans_a;
    if (a_in_place) Add(kind, side, false, pack_b);
    if (all_ || !a_in_place) Add(kind, side, true, pack_b);
  }

  void Add(v1::CpuMicroKernel kind, int side, bool pack_a, bool pack_b) {
    v1::CpuMatmulTiling choice;
    choice.set_micro_kernel(kind);
    choice.set_register_m(side);
    choice.set_register_n(side);
    choice.set_pack_a(pack_a);
    choice.set_pack_b(pack_b);
    FitRegisterTile(shape_, isa_, choice);
    const auto same = [&](const v1::CpuMatmulTiling& other) {
      return other.micro_kernel() == kind && other.register_m() == choice.register_m() &&
             other.register_n() == choice.register_n() && other.pack_a() == pack_a &&
             other.pack_b() == pack_b;
    };
    if (std::ranges::none_of(choices_, same)) choices_.push_back(choice);
  }

  const MatmulShape& shape_;
  const InstructionSet& isa_;
  bool all_;
  std::vector<v1::CpuMatmulTiling> choices_;
};

}  // namespace

std::vector<v1::CpuMatmulTiling> ProposeMicroKernels(const MatmulShape& shape,
                                                     const InstructionSet& isa, bool all) {
  std::vector<v1::CpuMatmulTiling> choices = ProposeStripKernels(shape, isa, all);
  if (shape.packed_b) return choices;
  for (const v1::CpuMatmulTiling& choice : MicroKernelLister(shape, isa, all).List()) {
    // A panel of i8 that is widened to f32 never beats one of strips.
    if (shape.a.dtype != v1::DTYPE_I8 || !choice.pack_b()) choices.push_back(choice);
  }
  return choices;
}

}  // namespace tiletune::cpu
