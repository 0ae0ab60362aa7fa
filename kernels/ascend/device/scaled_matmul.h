// The W8A8 matmul. The cube cores write exact i32 sums to the workspace, and the vector cores scale
// them into C: through the ring in one launch, or else in a launch of their own.
#pragma once

#include "fused_matmul.h"
#include "matmul.h"

namespace tiletune::npu {

template <typename Variant>
__global__ __vector__ void ScaleSlices(GM_ADDR slots, GM_ADDR bias, GM_ADDR channel, GM_ADDR token,
                                       GM_ADDR c, TiletuneMatmul plan) {
  FinishSplitTiles<Variant>(plan, slots, bias, Scales{channel, token}, c);
}

template <typename Variant>
__global__ __mix__(1, 2) void MultiplyAndScale(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR channel,
                                               GM_ADDR token, GM_ADDR slots, GM_ADDR c,
                                               TiletuneMatmul plan) {
  TPipe pipe;
  if ASCEND_IS_AIC {
    FillRing<Variant>(pipe, plan, a, b, nullptr, slots);
  }
  if ASCEND_IS_AIV {
    DrainRing<Variant>(pipe, plan, slots, c, plan.bias_dtype != 0 ? bias : nullptr,
                       Scales{channel, token});
  }
}

// The plan in which a plan's whole tiles are split tiles of a single slice, and the others are left
// out.
inline TiletuneMatmul WholeTilesAsSlices(TiletuneMatmul plan) {
  plan.split_tiles = plan.whole_tiles;
  plan.whole_tiles = 0;
  plan.slices = 1;
  plan.slice_k = plan.k;
  return plan;
}

template <typename OnCube>
void LaunchScaledSlices(const TiletuneMatmul& plan, const TiletuneBuffers& buffers,
                        uint8_t* channel, uint8_t* token, void* stream) {
  if (plan.split_tiles == 0) return;
  TILETUNE_LAUNCH(Cube, MultiplySlices<OnCube>, plan.block_dim, stream, buffers.input,
                  buffers.weights, buffers.workspace, plan);
  TILETUNE_LAUNCH(Vector, ScaleSlices<OnCube>, plan.vector_cores, stream, buffers.workspace,
                  buffers.bias, channel, token, buffers.output, plan);
}

// `channel` and `token` are the f32 scales. `token` may be null.
template <typename Variant>
void LaunchScaledUnfused(const TiletuneMatmul& plan, const TiletuneBuffers& buffers,
                         uint8_t* channel, uint8_t* token, void* stream) {
  const auto launch = plan.matmul_template == TILETUNE_MDL
                          ? LaunchScaledSlices<CubeVariant<Variant, true>>
                          : LaunchScaledSlices<CubeVariant<Variant, false>>;
  launch(WholeTilesAsSlices(plan), buffers, channel, token, stream);
  launch(plan, buffers, channel, token, stream);
}

template <typename Variant>
void LaunchScaledFused(const TiletuneMatmul& plan, const TiletuneBuffers& buffers, uint8_t* channel,
                       uint8_t* token, void* stream) {
  using Mdl = CubeVariant<Variant, true>;
  using Norm = CubeVariant<Variant, false>;
  if (plan.matmul_template == TILETUNE_MDL) {
    TILETUNE_LAUNCH(Mix, MultiplyAndScale<Mdl>, plan.block_dim, stream, buffers.input,
                    buffers.weights, buffers.bias, channel, token, buffers.workspace,
                    buffers.output, plan);
  } else {
    TILETUNE_LAUNCH(Mix, MultiplyAndScale<Norm>, plan.block_dim, stream, buffers.input,
                    buffers.weights, buffers.bias, channel, token, buffers.workspace,
                    buffers.output, plan);
  }
}

}  // namespace tiletune::npu
