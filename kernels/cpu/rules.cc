#include "kernels/cpu/rules.h"

#include "kernels/cpu/amx/ops.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/simd/ops.h"
#include "kernels/cpu/simd/stream_ops.h"
#include "ops/matmul/shape.h"
#include "ops/matmul/tiling_rules.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune::cpu {
namespace {

bool CheckSide(const char* name, int size, int unit, int most, Violations& violations) {
  if (unit == 1) {
    return violations.Require(size >= 1 && size <= most, "%s must be from 1 to %d, not %d", name,
                              most, size);
  }
  return violations.Require(size % unit == 0 && size >= unit && size <= most * unit,
                            "%s must be a multiple of %d from %d to %d, not %d", name, unit, unit,
                            unit * most, size);
}

bool CheckRegisterTile(const v1::CpuMatmulTiling& cpu, const InstructionSet& isa,
                       Violations& violations) {
  const RegisterLimits limits = LimitsOf(cpu.micro_kernel(), isa);
  const bool m_ok =
      CheckSide("register_m", cpu.register_m(), limits.unit_m, limits.most_m, violations);
  const bool n_ok =
      CheckSide("register_n", cpu.register_n(), limits.unit_n, limits.most_n, violations);
  if (m_ok && n_ok && UsesAmx(cpu.micro_kernel())) {
    return violations.Require(FitsRegisters(cpu, isa),
                              "a %dx%d register tile does not fit the %d tiles of AMX",
                              cpu.register_m(), cpu.register_n(), kAmxTiles);
  }
  return m_ok && n_ok &&
         violations.Require(FitsRegisters(cpu, isa),
                            "a %dx%d register tile does not fit the %d registers of %s",
                            cpu.register_m(), cpu.register_n(), isa.registers, isa.name);
}

void CheckPacking(const MatmulShape& shape, const v1::CpuMatmulTiling& cpu,
                  Violations& violations) {
  const bool f32 = shape.a.dtype == v1::DTYPE_F32;
  if (cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT) {
    violations.Require(cpu.pack_a() || shape.trans_a,
                       "the column-product micro-kernel needs pack_a unless A is transposed");
    violations.Require(
        cpu.pack_b() || (f32 && shape.trans_b),
        "the column-product micro-kernel needs pack_b unless B is f32 and transposed");
    return;
  }
  violations.Require(cpu.pack_a() || (f32 && !shape.trans_a),
                     "pack_a is required unless A is f32 and not transposed");
  if (cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT) {
    violations.Require(shape.trans_b, "the dot-product micro-kernel needs trans_b");
    violations.Require(!cpu.pack_b(), "the dot-product micro-kernel cannot use pack_b");
  } else {
    violations.Require(cpu.pack_b() || !shape.trans_b,
                       "the outer-product micro-kernel needs pack_b when B is transposed");
  }
}

// Pieces of B must start where its strips and their steps do.
void CheckCut(const char* name, int64_t size, int64_t extent, int64_t unit,
              Violations& violations) {
  violations.Require(size >= extent || size % unit == 0,
                     "a strip micro-kernel needs %s to be a multiple of %d or at least %d, not %d",
                     name, unit, extent, size);
}

void CheckStrips(const MatmulShape& shape, const v1::MatmulTiling& tiling,
                 const InstructionSet& isa, Violations& violations) {
  const v1::CpuMatmulTiling& cpu = tiling.cpu();
  if (!HasInstructionsFor(cpu.micro_kernel(), shape.a.dtype, isa)) {
    violations.Require(false, "%s has no instructions for the %s micro-kernel in %s",
                       isa.FullName(), Word(cpu.micro_kernel()), Word(shape.a.dtype));
  }
  violations.Require(cpu.pack_a() || ReadsAInPlace(cpu.micro_kernel(), shape),
                     "pack_a is required unless the micro-kernel multiplies A as it is stored");
  violations.Require(cpu.pack_b() != shape.packed_b,
                     "a strip micro-kernel needs pack_b for plain weights, and only for those");
  CheckCut("single_core_n", tiling.single_core_n(), shape.n, kStripColumns, violations);
  CheckCut("base_n", tiling.base_n(), tiling.single_core_n(), kStripColumns, violations);
  CheckCut("single_core_k", tiling.single_core_k(), shape.k, kStripDepthUnit, violations);
  CheckCut("base_k", tiling.base_k(),
           tiling.schedule() == v1::SCHEDULE_SPLIT_K ? tiling.single_core_k() : shape.k,
           kStripDepthUnit, violations);
}

bool CheckStreams(const MatmulShape& shape, const v1::MatmulTiling& tiling,
                  const InstructionSet& isa, Violations& violations) {
  const v1::CpuMatmulTiling& cpu = tiling.cpu();
  const Element element = ElementOf(shape.b.dtype);
  const int width = StreamVectors(element) * isa.lanes;
  const int before = violations.count();
  violations.Require(!shape.trans_b && !shape.packed_b,
                     "the stream product needs plain weights that are not transposed");
  violations.Require(cpu.pack_a() && !cpu.pack_b(),
                     "the stream product needs pack_a, and cannot use pack_b");
  violations.Require(cpu.streams() >= 2 && cpu.streams() <= kMostStreams && cpu.streams() % 2 == 0,
                     "streams must be an even number from 2 to %d, not %d", kMostStreams,
                     cpu.streams());
  violations.Require(cpu.register_n() == width,
                     "the stream product needs register_n %d in %s on %s, not %d", width,
                     Word(shape.b.dtype), isa.name, cpu.register_n());
  violations.Require(std::min<int64_t>({shape.n, tiling.single_core_n(), tiling.base_n()}) >= width,
                     "the stream product needs N, single_core_n and base_n to be at least %d",
                     width);
  if (CheckSide("register_m", cpu.register_m(), 1, kMaxTileRows, violations)) {
    violations.Require(StreamTileFits(element, cpu.register_m(), isa.registers),
                       "a %dx%d register tile does not fit the %d registers of %s",
                       cpu.register_m(), width, isa.registers, isa.name);
  }
  return violations.count() == before;
}

}  // namespace

bool HasInstructionsFor(v1::CpuMicroKernel kind, v1::Dtype dtype, const InstructionSet& isa) {
  if (UsesAmx(kind)) {
    constexpr int kBesideAmx = kByteDots | kBf16Dots;
    const bool could_have = isa.name == "avx512" && (isa.extensions & kBesideAmx) == kBesideAmx;
    return (dtype == v1::DTYPE_I8 || dtype == v1::DTYPE_BF16) &&
           (could_have || (isa.extensions & kAmx) != 0);
  }
  const Arithmetic arithmetic = ArithmeticOf(kind);
  if (arithmetic == kWidening) return true;
  if (arithmetic == kMatrixProducts && isa.name != "neon") return false;
  const Extension for_bytes = arithmetic == kMatrixProducts ? kByteMatrices : kByteDots;
  const int needed = dtype == v1::DTYPE_I8 ? for_bytes : dtype == v1::DTYPE_BF16 ? kBf16Dots : 0;
  return (isa.extensions & needed) != 0;
}

bool MayLaunch(const v1::Tiling& tiling) {
  return !UsesAmx(tiling.matmul().cpu().micro_kernel()) || AskForAmx();
}

void ReplaceAmx(const MatmulShape& shape, const InstructionSet& isa, v1::CpuMatmulTiling& cpu) {
  const bool has_dots = HasInstructionsFor(v1::CPU_MICRO_KERNEL_STRIP_DOT, shape.a.dtype, isa);
  cpu.set_micro_kernel(has_dots ? v1::CPU_MICRO_KERNEL_STRIP_DOT : v1::CPU_MICRO_KERNEL_STRIP);
  cpu.clear_stream_b();
  if (isa.lanes < kStripColumns) cpu.set_register_n(kStripColumns);
  cpu.set_register_m(kMaxTileRows);
  while (!FitsRegisters(cpu, isa) && cpu.register_m() > 1) cpu.set_register_m(cpu.register_m() - 1);
  if (!ReadsAInPlace(cpu.micro_kernel(), shape)) cpu.set_pack_a(true);
}

bool ReadsAInPlace(v1::CpuMicroKernel kind, const MatmulShape& shape) {
  if (shape.trans_a) return false;
  // i8 is always copied, since the copy also adds up each row.
  return shape.a.dtype == v1::DTYPE_F32 ||
         (shape.a.dtype == v1::DTYPE_BF16 && ArithmeticOf(kind) != kWidening &&
          shape.k % kStripDepthUnit == 0 && shape.a.stride % 2 == 0);
}

bool ExpectsBoundedRows(const MatmulShape& shape, const InstructionSet& isa) {
  // With fewer rows, reading the weights takes longer than the arithmetic.
  constexpr int64_t kFewestRows = 5;
  return shape.token_scales.count > 0 && shape.packed_b && !shape.trans_a &&
         shape.m >= kFewestRows && MultipliesBytePairs(isa) && (isa.extensions & kByteDots) == 0;
}

RegisterLimits LimitsOf(v1::CpuMicroKernel kind, const InstructionSet& isa) {
  if (UsesAmx(kind)) {
    return {.unit_m = kAmxSide,
            .unit_n = kStripColumns,
            .most_m = kMaxAmxHeight,
            .most_n = kMaxAmxStrips};
  }
  if (UsesStrips(kind))
    return {.unit_n = kStripColumns, .most_m = kMaxTileRows, .most_n = kMaxStrips};
  if (kind == v1::CPU_MICRO_KERNEL_DOT_PRODUCT)
    return {.most_m = kMaxDotRows, .most_n = kMaxDotColumns};
  if (kind == v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT) {
    return {.unit_m = isa.lanes, .most_m = kMaxTileWidth, .most_n = kMaxTileRows};
  }
  return {.unit_n = isa.lanes, .most_m = kMaxTileRows, .most_n = kMaxTileWidth};
}

bool FitsRegisters(const v1::CpuMatmulTiling& cpu, const InstructionSet& isa) {
  const int m = cpu.register_m();
  const int n = cpu.register_n();
  if (UsesAmx(cpu.micro_kernel())) return AmxTileFits(m / kAmxSide, n / kStripColumns);
  if (UsesStrips(cpu.micro_kernel())) {
    return StripTileFits(ArithmeticOf(cpu.micro_kernel()), m, n / static_cast<int>(kStripColumns),
                         isa.lanes, isa.registers);
  }
  if (cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT) return DotFits(m, n, isa.registers);
  return cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT
             ? TileFits(n, m / isa.lanes, isa.registers)
             : TileFits(m, n / isa.lanes, isa.registers);
}

absl::Status RequireSupported(const v1::Problem& problem) {
  if (!problem.has_matmul() && !problem.has_softmax()) {
    return absl::InvalidArgumentError("a CPU target has no kernel for " + Describe(problem));
  }
  if (problem.matmul().b_format() != v1::WEIGHT_FORMAT_NZ) return absl::OkStatus();
  return absl::InvalidArgumentError("matmul.b_format must be nd or packed on a CPU target, not nz");
}

bool CheckRules(const MatmulShape& shape, const v1::Tiling& tiling, const InstructionSet& isa,
                int cores, Violations& violations) {
  if (!violations.Require(tiling.has_matmul(), "a matmul needs tiling.matmul")) return false;
  const v1::MatmulTiling& matmul = tiling.matmul();
  const bool sizes_ok = CheckCommonRules(shape, matmul, cores, /*padding=*/{}, violations);
  const v1::CpuMicroKernel micro_kernel = matmul.cpu().micro_kernel();
  if (!violations.Require(micro_kernel > 0 && v1::CpuMicroKernel_IsValid(micro_kernel),
                          "cpu.micro_kernel is missing or unknown")) {
    return false;
  }
  violations.Require(!matmul.cpu().stream_b() || UsesAmx(micro_kernel),
                     "only the strip_amx micro-kernel can use stream_b");
  if (UsesStreams(micro_kernel)) return CheckStreams(shape, matmul, isa, violations) && sizes_ok;
  violations.Require(!matmul.cpu().has_streams(), "only the stream product can use streams");
  if (UsesStrips(micro_kernel)) {
    CheckStrips(shape, matmul, isa, violations);
  } else {
    violations.Require(!shape.packed_b, "packed weights need a strip micro-kernel");
    CheckPacking(shape, matmul.cpu(), violations);
    violations.Require(
        shape.a.dtype != v1::DTYPE_I8 || MultipliesIntegers(micro_kernel, shape.a.dtype) ||
            matmul.base_k() <= kMaxIntegerBaseK,
        "base_k %d is above the limit for i8, %d", matmul.base_k(), kMaxIntegerBaseK);
  }
  return CheckRegisterTile(matmul.cpu(), isa, violations) && sizes_ok;
}

bool CheckRules(const SoftmaxShape& shape, const v1::Tiling& tiling, int cores,
                Violations& violations) {
  if (!violations.Require(tiling.has_softmax(), "a softmax needs tiling.softmax")) return false;
  const v1::SoftmaxTiling& softmax = tiling.softmax();
  if (!CheckCommonRules(shape, softmax, cores, violations)) return false;
  const v1::SoftmaxTemplate algorithm = softmax.template_();
  // A tile size that a CPU template does not read has one legal value, so that no two tilings run
  // alike.
  if (!WorksOnColumns(algorithm) && !LoadsWholeAxis(algorithm)) {
    violations.Require(softmax.tile_a() == 1, "%s needs tile_a 1 on a CPU, not %d",
                       v1::SoftmaxTemplate_Name(algorithm), softmax.tile_a());
  }
  if (algorithm == v1::SOFTMAX_TEMPLATE_ARA_RECOMPUTE) {
    violations.Require(softmax.tile_r() == shape.r,
                       "%s needs tile_r to equal R (%d) on a CPU, not %d",
                       v1::SoftmaxTemplate_Name(algorithm), shape.r, softmax.tile_r());
  }
  return true;
}

}  // namespace tiletune::cpu
