// The unfused matmul, as cube-only and vector-only launches that the stream keeps in order. Whole
// tiles go straight to C. Each slice of a split tile goes to its own slot in the workspace, so
// nothing needs zeroing or atomic adds.
#pragma once

#include "block_product.h"
#include "epilogue.h"

namespace tiletune::npu {

// The vendor's compiler also reads each kernel in passes for the host and for the vector cores.
// ASCEND_IS_AIC keeps the cube's API out of those two passes.
template <typename Variant>
__global__ __cube__ void MultiplyWholeTiles(GM_ADDR a, GM_ADDR b, GM_ADDR bias, GM_ADDR c,
                                            TiletuneMatmul plan) {
  if ASCEND_IS_AIC {
    TPipe pipe;
    ProductOf<Variant, Variant::kOutput> product(pipe, plan, a, b, bias, plan.ldc);
    for (int64_t tile = AscendC::GetBlockIdx(); tile < plan.whole_tiles; tile += plan.block_dim) {
      const Box box = TileBox(plan, tile);
      product.Compute(box, plan.bias_dtype != 0,
                      At<TypeOf<Variant::kOutput>>(c, OffsetInC(plan, box)));
    }
  }
}

template <typename Variant>
__global__ __cube__ void MultiplySlices(GM_ADDR a, GM_ADDR b, GM_ADDR slots, TiletuneMatmul plan) {
  if ASCEND_IS_AIC {
    TPipe pipe;
    ProductOf<Variant, Variant::kSum> product(pipe, plan, a, b, nullptr, plan.slot_stride);
    for (int64_t slice = AscendC::GetBlockIdx(); slice < plan.split_tiles * plan.slices;
         slice += plan.block_dim) {
      product.Compute(SliceBox(plan, slice), false,
                      At<TypeOf<Variant::kSum>>(slots, slice * SlotElements(plan)));
    }
  }
}

// The number of parts to cut each tile into, so that the vector cores get about equal work. With
// more tiles than cores, each core gets at least four parts, which trades the imbalance of the last
// round against the set-up of each part.
__aicore__ inline int32_t SharesOfATile(const TiletuneMatmul& plan, int64_t tiles) {
  if (tiles <= plan.vector_cores) return static_cast<int32_t>(plan.vector_cores / tiles);
  return static_cast<int32_t>(Pieces<int64_t>(int64_t{4} * plan.vector_cores, tiles));
}

template <typename Variant>
__global__ __vector__ void ActivateWholeTiles(GM_ADDR c, TiletuneMatmul plan) {
  TPipe pipe;
  Epilogue<Variant, Variant::kOutput> epilogue(pipe, plan, nullptr, c);
  const int32_t shares = SharesOfATile(plan, plan.whole_tiles);
  for (int64_t part = AscendC::GetBlockIdx(); part < plan.whole_tiles * shares;
       part += plan.vector_cores) {
    const Box box = TileBox(plan, part / shares);
    epilogue.Finish(box, Sums{c, OffsetInC(plan, box), plan.ldc, 1, 0},
                    static_cast<int32_t>(part % shares), shares);
  }
}

template <typename Variant>
__aicore__ inline void FinishSplitTiles(const TiletuneMatmul& plan, GM_ADDR slots, GM_ADDR bias,
                                        const Scales& scales, GM_ADDR c) {
  TPipe pipe;
  Epilogue<Variant, Variant::kSum> epilogue(pipe, plan, plan.bias_dtype != 0 ? bias : nullptr, c,
                                            scales);
  const int32_t shares = SharesOfATile(plan, plan.split_tiles);
  const int64_t slot = SlotElements(plan);
  for (int64_t part = AscendC::GetBlockIdx(); part < plan.split_tiles * shares;
       part += plan.vector_cores) {
    const int64_t tile = part / shares;
    epilogue.Finish(
        TileBox(plan, plan.whole_tiles + tile),
        Sums{slots, tile * slot, plan.slot_stride, plan.slices, plan.split_tiles * slot},
        static_cast<int32_t>(part % shares), shares);
  }
}

template <typename Variant>
__global__ __vector__ void ReduceSlices(GM_ADDR slots, GM_ADDR bias, GM_ADDR c,
                                        TiletuneMatmul plan) {
  FinishSplitTiles<Variant>(plan, slots, bias, Scales{}, c);
}

template <typename Variant, bool kMdl>
void LaunchUnfusedAs(const TiletuneMatmul& plan, const TiletuneBuffers& buffers, void* stream) {
  using OnCube = CubeVariant<Variant, kMdl>;
  if (plan.whole_tiles > 0) {
    uint8_t* bias = BiasForCube<Variant>(plan, buffers, stream);
    TILETUNE_LAUNCH(Cube, MultiplyWholeTiles<OnCube>, plan.block_dim, stream, buffers.input,
                    buffers.weights, bias, buffers.output, plan);
    if (plan.activation != TILETUNE_NO_ACTIVATION) {
      TILETUNE_LAUNCH(Vector, ActivateWholeTiles<Variant>, plan.vector_cores, stream,
                      buffers.output, plan);
    }
  }
  if (plan.split_tiles > 0) {
    uint8_t* slots = buffers.workspace + plan.slots_offset_bytes;
    TILETUNE_LAUNCH(Cube, MultiplySlices<OnCube>, plan.block_dim, stream, buffers.input,
                    buffers.weights, slots, plan);
    TILETUNE_LAUNCH(Vector, ReduceSlices<Variant>, plan.vector_cores, stream, slots, buffers.bias,
                    buffers.output, plan);
  }
}

template <typename Variant>
void LaunchUnfused(const TiletuneMatmul& plan, const TiletuneBuffers& buffers, void* stream) {
  if (plan.matmul_template == TILETUNE_MDL) {
    LaunchUnfusedAs<Variant, true>(plan, buffers, stream);
  } else {
    LaunchUnfusedAs<Variant, false>(plan, buffers, stream);
  }
}

}  // namespace tiletune::npu
