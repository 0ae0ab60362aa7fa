#include "kernels/ascend/host/plans.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_format.h"
#include "kernels/ascend/model/cube_tiling.h"
#include "kernels/ascend/model/softmax_layout.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
#include "ops/softmax/shape.h"

namespace tiletune::ascend {

std::string VariantOf(const v1::Problem& problem, const Soc& soc) {
  if (problem.has_softmax()) {
    return absl::StrFormat("%d,%d", problem.softmax().dtype(), problem.softmax().out_dtype());
  }
  const MatmulFacts facts(problem.matmul(), soc);
  const MatmulShape& shape = facts.shape;
  // A variant names a bias type even for a problem without a bias. The accumulators' type is used,
  // because the cube of every SoC takes a bias of that type.
  const v1::Dtype sums = shape.a.dtype == v1::DTYPE_I8 ? v1::DTYPE_I32 : v1::DTYPE_F32;
  const bool bias = shape.bias.count > 0;
  return absl::StrFormat("%d,%d,%d,%d,%d,%d,%d", shape.a.dtype, shape.c.dtype,
                         bias ? shape.bias.dtype : sums, bias ? facts.cube_bias : sums,
                         shape.trans_a, shape.trans_b, facts.nz);
}

TiletuneMatmul PlanOf(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling,
                      float leaky_relu_slope) {
  const MatmulShape& shape = facts.shape;
  const BlockSchedule blocks(shape, tiling);
  const MatmulWorkspace workspace(facts, tiling);
  const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
  TiletuneMatmul plan = {
      .batch = narrow(shape.batch),
      .m = narrow(shape.m),
      .n = narrow(shape.n),
      .k = narrow(shape.k),
      .dtype = shape.a.dtype,
      .out_dtype = shape.c.dtype,
      .bias_dtype = shape.bias.count > 0 ? shape.bias.dtype : 0,
      .trans_a = shape.trans_a ? 1 : 0,
      .trans_b = shape.trans_b ? 1 : 0,
      .nz_weights = facts.nz ? 1 : 0,
      .activation = shape.activation,
      .leaky_relu_slope = leaky_relu_slope,
      .lda = narrow(shape.a.stride),
      .ldb = narrow(facts.nz ? facts.b_rows : shape.b.stride),
      .ldc = narrow(shape.c.stride),
      .a_batch_step = shape.a.Offset(1),
      .b_batch_step = shape.b.count > 1 ? facts.b_elements : 0,
      .c_batch_step = shape.c.Offset(1),
      .matmul_template = tiling.ascend().template_(),
      .block_dim = tiling.used_cores(),
      .vector_cores = std::max(tiling.used_cores() * soc.vector_cores / soc.cube_cores, 1),
      .schedule = tiling.schedule(),
      .block_m = tiling.single_core_m(),
      .block_n = tiling.single_core_n(),
      .band_rows = narrow(blocks.band_rows()),
      .slice_k = tiling.single_core_k(),
      .slices = narrow(blocks.slices()),
      .ring_depth = tiling.ascend().ring_depth(),
      .whole_tiles = blocks.whole_tiles(),
      .split_tiles = blocks.split_tiles(),
      .workspace_bytes = workspace.bytes,
      .slots_offset_bytes = workspace.slots_offset_bytes,
      .slot_stride = narrow(workspace.slot_stride)};
  std::memcpy(plan.cube_tiling, LaunchOf(facts, soc, tiling).cube_tiling_bytes().data(),
              sizeof(plan.cube_tiling));
  return plan;
}

TiletuneSoftmax PlanOf(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling) {
  const v1::AscendSoftmaxFields fields = LaunchOf(shape, tiling).softmax_tiling();
  return {.dtype = shape.dtype,
          .out_dtype = shape.out_dtype,
          .softmax_template = tiling.template_(),
          .block_dim = tiling.used_cores(),
          .a1 = fields.a1(),
          .r = fields.r(),
          .a0 = fields.a0(),
          .tile_a = fields.tile_a(),
          .tile_r = fields.tile_r(),
          .a_tiles = fields.a_tiles(),
          .r_chunks = fields.r_chunks(),
          .buffers = fields.buffers(),
          .width = fields.width(),
          .lines = fields.lines(),
          .tile_elements = fields.tile_elements(),
          .scratch_elements = fields.scratch_elements()};
}

std::vector<std::byte> ToNz(const MatmulFacts& facts, std::span<const std::byte> weights) {
  const OperandLayout& b = facts.shape.b;
  const int64_t bytes = facts.element_bytes;
  std::vector<std::byte> nz(b.count * facts.b_elements * bytes);
  for (int64_t item = 0; item < b.count; ++item) {
    for (int64_t row = 0; row < b.rows; ++row) {
      for (int64_t column = 0; column < b.columns; column += facts.c0) {
        std::memcpy(&nz[(item * facts.b_elements + column * facts.b_rows + row * facts.c0) * bytes],
                    &weights[(b.Offset(item) + row * b.stride + column) * bytes],
                    std::min(facts.c0, b.columns - column) * bytes);
      }
    }
  }
  return nz;
}

}  // namespace tiletune::ascend
