// Matmul and activation in one launch. Each cube core fills a ring of slots in the workspace, and
// its two vector cores finish half of each slot while the cube works on the next.
#pragma once

#include "block_product.h"
#include "epilogue.h"

namespace tiletune::npu {

// Cross-core synchronisation mode 2 joins a cube core with both of its vector cores.
constexpr uint8_t kCubeAndVectors = 2;
// The ring's flags have ids 8 and 9, because the vendor's library uses ids 0-7 and 11-14.
constexpr uint16_t kSlotFilled = 8;
constexpr uint16_t kSlotFreed = 9;
// Every supported SoC has two vector cores for each cube core, as __mix__(1, 2) declares.
constexpr int32_t kVectorsPerCube = 2;

__aicore__ inline int64_t RingOffset(const TiletuneMatmul& plan, int64_t core, int64_t turn) {
  return (core * plan.ring_depth + turn % plan.ring_depth) * SlotElements(plan);
}

template <typename Variant>
__aicore__ inline void FillRing(TPipe& pipe, const TiletuneMatmul& plan, GM_ADDR a, GM_ADDR b,
                                GM_ADDR bias, GM_ADDR slots) {
  ProductOf<Variant, Variant::kSum> product(pipe, plan, a, b, bias, plan.slot_stride);
  const int64_t core = AscendC::GetBlockIdx();
  int64_t turn = 0;
  for (int64_t tile = core; tile < plan.whole_tiles; tile += plan.block_dim, ++turn) {
    if (turn >= plan.ring_depth) AscendC::CrossCoreWaitFlag<kCubeAndVectors, PIPE_FIX>(kSlotFreed);
    product.Compute(TileBox(plan, tile), plan.bias_dtype != 0 && !Variant::kScaled,
                    At<TypeOf<Variant::kSum>>(slots, RingOffset(plan, core, turn)));
    AscendC::CrossCoreSetFlag<kCubeAndVectors, PIPE_FIX>(kSlotFilled);
  }
  // The cube core waits until every slot is freed, since a flag left set would release a wait in
  // the next launch.
  for (auto left = Least<int64_t>(turn, plan.ring_depth); left > 0; --left) {
    AscendC::CrossCoreWaitFlag<kCubeAndVectors, PIPE_FIX>(kSlotFreed);
  }
}

// Only W8A8 has `bias` and `scales` here. For the other types the cube has added the bias.
template <typename Variant>
__aicore__ inline void DrainRing(TPipe& pipe, const TiletuneMatmul& plan, GM_ADDR slots, GM_ADDR c,
                                 GM_ADDR bias = nullptr, const Scales& scales = Scales{}) {
  Epilogue<Variant, Variant::kSum> epilogue(pipe, plan, bias, c, scales);
  const int64_t core = AscendC::GetBlockIdx() / kVectorsPerCube;
  int64_t turn = 0;
  for (int64_t tile = core; tile < plan.whole_tiles; tile += plan.block_dim, ++turn) {
    AscendC::CrossCoreWaitFlag<kCubeAndVectors, PIPE_MTE2>(kSlotFilled);
    epilogue.Finish(TileBox(plan, tile),
                    Sums{slots, RingOffset(plan, core, turn), plan.slot_stride, 1, 0},
                    static_cast<int32_t>(AscendC::GetSubBlockIdx()), kVectorsPerCube);
    AscendC::CrossCoreSetFlag<kCubeAndVectors, PIPE_MTE2>(kSlotFreed);
  }
}

template <typename Variant>
__global__ __mix__(1, 2) void MultiplyAndActivate(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR slots,
                                                  GM_ADDR c, TiletuneMatmul plan) {
  TPipe pipe;
  if ASCEND_IS_AIC {
    FillRing<Variant>(pipe, plan, a, b, bias, slots);
  }
  if ASCEND_IS_AIV {
    DrainRing<Variant>(pipe, plan, slots, c);
  }
}

template <typename Variant>
void LaunchFused(const TiletuneMatmul& plan, const TiletuneBuffers& buffers, void* stream) {
  using Mdl = CubeVariant<Variant, true>;
  using Norm = CubeVariant<Variant, false>;
  uint8_t* bias = BiasForCube<Variant>(plan, buffers, stream);
  uint8_t* slots = buffers.workspace + plan.slots_offset_bytes;
  if (plan.matmul_template == TILETUNE_MDL) {
    TILETUNE_LAUNCH(Mix, MultiplyAndActivate<Mdl>, plan.block_dim, stream, buffers.input,
                    buffers.weights, bias, slots, buffers.output, plan);
  } else {
    TILETUNE_LAUNCH(Mix, MultiplyAndActivate<Norm>, plan.block_dim, stream, buffers.input,
                    buffers.weights, bias, slots, buffers.output, plan);
  }
}

}  // namespace tiletune::npu
