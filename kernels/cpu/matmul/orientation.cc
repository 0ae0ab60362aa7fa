#include "kernels/cpu/matmul/orientation.h"

#include <utility>

#include "ops/matmul/shape.h"

namespace tiletune::cpu {

OrientedMatmul::OrientedMatmul(const MatmulShape& given_shape, v1::MatmulTiling given_tiling)
    : shape(given_shape),
      tiling(std::move(given_tiling)),
      mirrored(tiling.cpu().micro_kernel() == v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT) {
  if (!mirrored) return;
  std::swap(shape.m, shape.n);
  std::swap(shape.a, shape.b);
  shape.trans_a = !given_shape.trans_b;
  shape.trans_b = !given_shape.trans_a;

  const int32_t block_m = tiling.single_core_m();
  tiling.set_single_core_m(tiling.single_core_n());
  tiling.set_single_core_n(block_m);
  const int32_t base_m = tiling.base_m();
  tiling.set_base_m(tiling.base_n());
  tiling.set_base_n(base_m);
  tiling.set_traversal(tiling.traversal() == v1::TRAVERSAL_M_FIRST ? v1::TRAVERSAL_N_FIRST
                                                                   : v1::TRAVERSAL_M_FIRST);
  v1::CpuMatmulTiling& cpu = *tiling.mutable_cpu();
  const v1::CpuMatmulTiling given = cpu;
  cpu.set_micro_kernel(v1::CPU_MICRO_KERNEL_OUTER_PRODUCT);
  cpu.set_register_m(given.register_n());
  cpu.set_register_n(given.register_m());
  cpu.set_pack_a(given.pack_b());
  cpu.set_pack_b(given.pack_a());
}

}  // namespace tiletune::cpu
