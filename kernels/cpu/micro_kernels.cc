#include "kernels/cpu/micro_kernels.h"

#include <algorithm>

#include "kernels/cpu/rules.h"
#include "kernels/cpu/simd/ops.h"
#include "kernels/sizes.h"

namespace tiletune::cpu {
namespace {

constexpr v1::CpuMicroKernel kOuter = v1::CPU_MICRO_KERNEL_OUTER_PRODUCT;
constexpr v1::CpuMicroKernel kColumn = v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT;
constexpr v1::CpuMicroKernel kDot = v1::CPU_MICRO_KERNEL_DOT_PRODUCT;

// Beyond this many vectors of rows, transposing B costs too little to be worth avoiding.
constexpr int64_t kFewVectors = 32;

int32_t WholeUnits(int64_t size, int64_t extent, int64_t unit, int64_t most) {
  return static_cast<int32_t>(
      std::clamp<int64_t>(size / unit, 1, std::min(CeilDiv(extent, unit), most)) * unit);
}

}  // namespace

void FitRegisterTile(const MatmulShape& shape, const InstructionSet& isa,
                     v1::CpuMatmulTiling& cpu) {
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

std::vector<v1::CpuMatmulTiling> ProposeMicroKernels(const MatmulShape& shape,
                                                     const InstructionSet& isa, bool all) {
  std::vector<v1::CpuMatmulTiling> choices;
  const auto add = [&](v1::CpuMicroKernel kind, int side, bool pack_a, bool pack_b) {
    v1::CpuMatmulTiling choice;
    choice.set_micro_kernel(kind);
    choice.set_register_m(side);
    choice.set_register_n(side);
    choice.set_pack_a(pack_a);
    choice.set_pack_b(pack_b);
    FitRegisterTile(shape, isa, choice);
    const auto same = [&](const v1::CpuMatmulTiling& other) {
      return other.micro_kernel() == kind && other.register_m() == choice.register_m() &&
             other.register_n() == choice.register_n() && other.pack_a() == pack_a &&
             other.pack_b() == pack_b;
    };
    if (std::ranges::none_of(choices, same)) choices.push_back(choice);
  };
  const bool f32 = shape.a.dtype == v1::DTYPE_F32;
  const bool a_in_place = f32 && !shape.trans_a;
  const auto add_each_a = [&](v1::CpuMicroKernel kind, int side, bool pack_b) {
    if (a_in_place) add(kind, side, false, pack_b);
    if (all || !a_in_place) add(kind, side, true, pack_b);
  };
  const bool few_rows = shape.m <= kFewVectors * isa.lanes;
  // With 16 registers, four vectors leave room for only two rows.
  const int widest = isa.registers > 16 || std::min(shape.m, shape.n) <= 2 ? kMaxTileWidth : 3;
  for (int vectors = 2; vectors <= widest; ++vectors) {
    add_each_a(kOuter, vectors * isa.lanes, true);
    if (!shape.trans_b) add_each_a(kOuter, vectors * isa.lanes, false);
    if ((shape.trans_b && few_rows && 2 * shape.m >= isa.lanes) || (shape.trans_a && all)) {
      add(kColumn, vectors * isa.lanes, true, !f32 || !shape.trans_b);
      if (shape.trans_a) add(kColumn, vectors * isa.lanes, false, !f32 || !shape.trans_b);
    }
  }
  if (shape.trans_b && (few_rows || shape.n <= kFewVectors * isa.lanes)) {
    for (const int columns :
         {isa.registers > 16 ? 4 : 3, isa.registers > 16 ? 6 : 4, kMaxDotColumns}) {
      add_each_a(kDot, columns, false);
    }
  }
  return choices;
}

}  // namespace tiletune::cpu
