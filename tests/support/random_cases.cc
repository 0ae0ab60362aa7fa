#include "tests/support/random_cases.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/simd/stream_ops.h"
#include "ops/features.h"
#include "ops/matmul/shape.h"
#include "ops/matmul/tiling_rules.h"
#include "ops/problem.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"

namespace tiletune::test {

int RandomCases::Size(int most) {
  const int power = 1 << Between(1, 16);
  const int size = OneOf({1, OneOf({2, 3, 5, 7, 13, 17, 31, 37, 61, 67, 97, 127, 1009}), power,
                          power + OneOf({-1, 1}), Between(1, most), Between(1, most)});
  return size <= most ? size : Between(1, most);
}

void RandomCases::AddCpuOptions(v1::Matmul& matmul) {
  if (Between(0, 2) == 0) matmul.set_b_format(v1::WEIGHT_FORMAT_PACKED);
  if (matmul.dtype() == v1::DTYPE_I8 && Flip()) {
    matmul.set_scales(Flip() ? v1::SCALES_CHANNEL : v1::SCALES_CHANNEL_TOKEN);
    matmul.set_out_dtype(FloatType());
    if (Flip()) matmul.set_bias_dtype(FloatType());
  }
  if ((matmul.dtype() != v1::DTYPE_I8 || matmul.has_scales()) && Between(0, 3) == 0)
    matmul.set_activation(
        OneOf({v1::ACTIVATION_GELU, v1::ACTIVATION_GELU_TANH, v1::ACTIVATION_SILU}));
}

v1::Problem RandomCases::Matmul(int most) {
  v1::Problem problem;
  v1::Matmul& matmul = *problem.mutable_matmul();
  matmul.set_m(Size(most));
  matmul.set_n(Size(most));
  matmul.set_k(Size(most));
  matmul.set_batch(OneOf({1, 1, 1, 2, 3}));
  matmul.set_shared_b(Flip());
  matmul.set_trans_a(Flip());
  matmul.set_trans_b(Flip());
  matmul.set_bias(Flip());
  matmul.set_dtype(
      OneOf({v1::DTYPE_F32, v1::DTYPE_F32, v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_I8}));
  matmul.set_activation(OneOf({v1::ACTIVATION_NONE, v1::ACTIVATION_NONE, v1::ACTIVATION_RELU}));
  if (matmul.dtype() != v1::DTYPE_I8) {
    if (Flip()) matmul.set_out_dtype(FloatType());
    if (Flip()) matmul.set_bias_dtype(FloatType());
    if (Between(0, 4) == 0) matmul.set_activation(v1::ACTIVATION_LEAKY_RELU);
  }
  if (cpu_options_) AddCpuOptions(matmul);
  if (Between(0, 3) == 0) {
    matmul.set_lda((matmul.trans_a() ? matmul.m() : matmul.k()) + Between(0, 9));
    matmul.set_ldb((matmul.trans_b() ? matmul.k() : matmul.n()) + Between(0, 9));
    matmul.set_ldc(matmul.n() + Between(0, 9));
  }
  return CanonicalProblem(problem).value();
}

v1::Problem RandomCases::Softmax(int most) {
  v1::Problem problem;
  v1::Softmax& softmax = *problem.mutable_softmax();
  const int rank = Between(1, 3);
  const int longest = Between(0, rank - 1);
  for (int i = 0; i < rank; ++i) softmax.add_shape(Size(i == longest ? most : rank == 3 ? 12 : 40));
  softmax.set_axis(Between(-rank, rank - 1));
  softmax.set_dtype(FloatType());
  softmax.set_out_dtype(Flip() ? v1::DTYPE_F32 : FloatType());
  return CanonicalProblem(problem).value();
}

v1::Tiling RandomCases::LegalTiling(const v1::Problem& problem, const cpu::InstructionSet& isa,
                                    int cores) {
  while (true) {
    Violations violations(Violations::Mode::kCount);
    v1::Tiling tiling;
    if (problem.has_matmul()) {
      tiling = MatmulTiling(problem.matmul(), isa, cores);
      cpu::CheckRules(MatmulShape(problem.matmul()), tiling, isa, cores, violations);
    } else {
      tiling = SoftmaxTiling(problem.softmax(), cores);
      cpu::CheckRules(SoftmaxShape(problem.softmax()), tiling, cores, violations);
    }
    if (violations.count() == 0) return tiling;
  }
}

v1::Tiling RandomCases::MatmulTiling(const v1::Matmul& matmul, const cpu::InstructionSet& isa,
                                     int cores) {
  const auto piece = [&](int extent) {
    return Between(0, 5) == 0 ? Size(extent) : static_cast<int>(CeilDiv(extent, Between(1, 3)));
  };
  v1::Tiling tiling;
  v1::MatmulTiling& t = *tiling.mutable_matmul();
  t.set_schedule(static_cast<v1::Schedule>(Between(1, v1::Schedule_MAX)));
  t.set_used_cores(Between(1, cores));
  t.set_single_core_m(piece(matmul.m()));
  t.set_single_core_n(piece(matmul.n()));
  t.set_single_core_k(SplitsK(t.schedule()) ? piece(matmul.k()) : matmul.k());
  // Base tiles are often drawn larger than the block or than K, which the kernels must accept.
  t.set_base_m(Size(2 * matmul.m()));
  t.set_base_n(Size(2 * matmul.n()));
  t.set_base_k(Size(2 * matmul.k()));
  if (t.schedule() == v1::SCHEDULE_ROUND_ROBIN || t.schedule() == v1::SCHEDULE_STREAM_K)
    t.set_group_m(Between(0, 3));
  t.set_traversal(Flip() ? v1::TRAVERSAL_M_FIRST : v1::TRAVERSAL_N_FIRST);
  t.set_double_buffer(Flip());
  v1::CpuMatmulTiling& cpu = *t.mutable_cpu();
  const bool dot = matmul.trans_b() && Between(0, 2) == 0;
  cpu.set_micro_kernel(dot      ? v1::CPU_MICRO_KERNEL_DOT_PRODUCT
                       : Flip() ? v1::CPU_MICRO_KERNEL_OUTER_PRODUCT
                                : v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT);
  const bool packed = matmul.b_format() == v1::WEIGHT_FORMAT_PACKED;
  const bool strips = packed || Between(0, 2) == 0;
  if (strips) {
    cpu.set_micro_kernel(OneOf({v1::CPU_MICRO_KERNEL_STRIP, v1::CPU_MICRO_KERNEL_STRIP_DOT,
                                v1::CPU_MICRO_KERNEL_STRIP_MATRIX}));
    if ((isa.extensions & cpu::kAmx) != 0 && Flip()) {
      cpu.set_micro_kernel(v1::CPU_MICRO_KERNEL_STRIP_AMX);
      if (Flip()) cpu.set_stream_b(true);
    }
    const auto cut = [](int size, int unit) { return static_cast<int>(RoundUp(size, unit)); };
    t.set_single_core_n(std::min(cut(t.single_core_n(), cpu::kStripColumns), matmul.n()));
    t.set_single_core_k(std::min(cut(t.single_core_k(), cpu::kStripDepthUnit), matmul.k()));
    t.set_base_n(cut(t.base_n(), cpu::kStripColumns));
    t.set_base_k(cut(t.base_k(), cpu::kStripDepthUnit));
  }
  const cpu::RegisterLimits limits = cpu::LimitsOf(cpu.micro_kernel(), isa);
  cpu.set_register_m(Between(1, limits.most_m) * limits.unit_m);
  cpu.set_register_n(Between(1, limits.most_n) * limits.unit_n);
  cpu.set_pack_a(Flip());
  cpu.set_pack_b(strips ? !packed : !dot && Flip());
  if (!packed && !matmul.trans_b() && Between(0, 3) == 0) {
    cpu.set_micro_kernel(v1::CPU_MICRO_KERNEL_STREAM_PRODUCT);
    cpu.set_register_m(Between(1, cpu::kMaxTileRows));
    cpu.set_register_n(cpu::StreamVectors(cpu::ElementOf(matmul.dtype())) * isa.lanes);
    cpu.set_streams(2 * Size(cpu::kMostStreams / 2));
    cpu.set_pack_a(true);
    cpu.set_pack_b(false);
  }
  return tiling;
}

v1::Tiling RandomCases::SoftmaxTiling(const v1::Softmax& softmax, int cores) {
  const SoftmaxShape shape(softmax);
  const auto algorithm = static_cast<v1::SoftmaxTemplate>(Between(1, v1::SoftmaxTemplate_MAX));
  const bool whole = LoadsWholeAxis(algorithm) || algorithm == v1::SOFTMAX_TEMPLATE_ARA_RECOMPUTE;
  const auto lines = static_cast<int>(WorksOnColumns(algorithm) ? shape.a0 : whole ? shape.a1 : 1);
  v1::Tiling tiling;
  v1::SoftmaxTiling& t = *tiling.mutable_softmax();
  t.set_template_(algorithm);
  t.set_used_cores(Between(1, cores));
  t.set_tile_a(Size(lines));
  t.set_tile_r(whole ? softmax.shape(1) : Size(softmax.shape(1)));
  t.set_double_buffer(Flip());
  return tiling;
}

}  // namespace tiletune::test
