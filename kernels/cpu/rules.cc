#include "kernels/cpu/rules.h"

#include "kernels/cpu/simd/ops.h"
#include "kernels/tiling_rules.h"

namespace tiletune::cpu {
namespace {

bool CheckRegisterTile(const v1::CpuMatmulTiling& cpu, const InstructionSet& isa,
                       Violations& violations) {
  const bool dot = cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT;
  const int most_rows = dot ? kMaxDotRows : kMaxTileRows;
  const int unit = dot ? 1 : isa.lanes;
  const int rows = cpu.register_m();
  const int width = cpu.register_n() / unit;
  const bool rows_ok = violations.Require(
      rows >= 1 && rows <= most_rows, "register_m must be from 1 to %d, not %d", most_rows, rows);
  const bool width_ok =
      violations.Require(cpu.register_n() % unit == 0 && width >= 1 && width <= kMaxTileWidth,
                         "register_n must be a multiple of %d from %d to %d, not %d", unit, unit,
                         unit * kMaxTileWidth, cpu.register_n());
  return rows_ok && width_ok &&
         violations.Require(TileFits(rows, width, isa.registers),
                            "a %dx%d register tile does not fit the %d registers of %s", rows,
                            cpu.register_n(), isa.registers, isa.name);
}

void CheckPacking(const MatmulShape& shape, const v1::CpuMatmulTiling& cpu,
                  Violations& violations) {
  violations.Require(cpu.pack_a() || (shape.a.dtype == v1::DTYPE_F32 && !shape.trans_a),
                     "pack_a is required unless A is f32 and not transposed");
  if (cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT) {
    violations.Require(shape.trans_b, "the dot-product micro-kernel needs trans_b");
    violations.Require(!cpu.pack_b(), "the dot-product micro-kernel cannot use pack_b");
  } else {
    violations.Require(cpu.pack_b() || !shape.trans_b,
                       "the outer-product micro-kernel needs pack_b when B is transposed");
  }
}

}  // namespace

absl::Status RequireSupported(const v1::Problem& problem) {
  if (problem.matmul().b_format() != v1::WEIGHT_FORMAT_NZ) return absl::OkStatus();
  return absl::InvalidArgumentError("matmul.b_format must be nd on a CPU target, not nz");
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
  CheckPacking(shape, matmul.cpu(), violations);
  violations.Require(shape.a.dtype != v1::DTYPE_I8 || matmul.base_k() <= kMaxIntegerBaseK,
                     "base_k %d is above the limit for i8, %d", matmul.base_k(), kMaxIntegerBaseK);
  return CheckRegisterTile(matmul.cpu(), isa, violations) && sizes_ok;
}

bool CheckRules(const SoftmaxShape& shape, const v1::Tiling& tiling, int cores,
                Violations& violations) {
  if (!violations.Require(tiling.has_softmax(), "a softmax needs tiling.softmax")) return false;
  const v1::SoftmaxTiling& softmax = tiling.softmax();
  if (!CheckCommonRules(shape, softmax, cores, violations)) return false;
  const v1::SoftmaxTemplate algorithm = softmax.template_();
  // These sizes would change nothing on a CPU, so each has one legal value.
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
