// A user's own matmul kernel: f32, one block to a core, MDL only. With baseK 16, the kernel writes
// past the end of its output. A launch takes 6 ms of simulated time.
#include "tests/support/fake_cann/hooks.h"
#include "tiletune/ascend_kernel.h"

const TiletuneKernelInfo* tiletune_kernel_info() {
  static constexpr TiletuneKernelInfo kInfo = {.abi_version = TILETUNE_ABI_VERSION,
                                               .schedules = 1U << TILETUNE_ONE_BLOCK_PER_CORE,
                                               .matmul_templates = 1U << TILETUNE_MDL};
  return &kInfo;
}

int32_t tiletune_launch_matmul(const TiletuneMatmul* matmul, const TiletuneBuffers* buffers,
                               void* /*stream*/) {
  if (matmul->dtype != TILETUNE_F32 || matmul->schedule != TILETUNE_ONE_BLOCK_PER_CORE ||
      matmul->matmul_template != TILETUNE_MDL) {
    return 7;
  }
  static bool loaded = false;
  tiletune::fake::LoadOnce(loaded);
  tiletune_test_spend(6000);
  const auto* a = reinterpret_cast<const float*>(buffers->input);
  const auto* b = reinterpret_cast<const float*>(buffers->weights);
  auto* c = reinterpret_cast<float*>(buffers->output);
  for (int m = 0; m < matmul->m; ++m) {
    for (int n = 0; n < matmul->n; ++n, ++c) {
      *c = 0;
      for (int k = 0; k < matmul->k; ++k) *c += a[m * matmul->lda + k] * b[k * matmul->ldb + n];
    }
  }
  constexpr int kBaseK = 10;
  if (matmul->cube_tiling[kBaseK] == 16) *c = 0;
  return 0;
}
