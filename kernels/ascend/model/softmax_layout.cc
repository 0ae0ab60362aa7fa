#include "kernels/ascend/model/softmax_layout.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "ops/operands.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"

namespace tiletune::ascend {

SoftmaxLayout::SoftmaxLayout(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling) {
  // A vector instruction takes 64 floats in a repeat, and a 32-byte block holds 8 floats. The
  // layout must agree with device/line_ops.h, which has the same constants.
  constexpr int64_t kLanes = 64;
  constexpr int64_t kBlockFloats = 8;
  constexpr int64_t kFloatBytes = 4;
  const bool small_r = tiling.template_() == v1::SOFTMAX_TEMPLATE_AR_SMALL_R;
  if (small_r || WorksOnColumns(tiling.template_())) {
    width = lines = RoundUp(tiling.tile_a(), kRowUnit);
    tile_elements = tiling.tile_r() * width;
    // Columns are reduced by adding pairs of rows, so the scratch holds half the rows.
    scratch_elements = CeilDiv(tiling.tile_r(), 2) * width;
  } else {
    width = RoundUp(tiling.tile_r(), kRowUnit);
    // A row's statistics lie at every second float, as WholeReduceMax requires.
    lines = RoundUp(int64_t{2} * tiling.tile_a(), kRowUnit);
    tile_elements = tiling.tile_a() * width;
    // The scratch holds either a partial result for each 64 columns of a row, or each statistic
    // broadcast to a block.
    scratch_elements = std::max(CeilDiv(tiling.tile_r(), kLanes), kBlockFloats) * lines;
  }
  const int64_t queue_bytes_per_element =
      (tiling.double_buffer() ? 2 : 1) *
      (ElementBytes(shape.dtype) + ElementBytes(shape.out_dtype));
  // UB holds the input and output queues, the tile in f32, three vectors of statistics and the
  // scratch. Small-R adds a transposed copy of the tile and two tables of offsets.
  ub_bytes = tile_elements * (queue_bytes_per_element + (small_r ? 4 : 1) * kFloatBytes) +
             (3 * lines + scratch_elements) * kFloatBytes;
}

v1::AscendLaunch LaunchOf(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling) {
  // The names of the templates, in the order of v1::SoftmaxTemplate.
  constexpr std::array kNames = {"ArSmallR",    "ArFullLoad",   "ArRecompute",
                                 "AraFullLoad", "AraRecompute", "AraOnline"};
  const SoftmaxLayout layout(shape, tiling);
  const int64_t lines = WorksOnColumns(tiling.template_()) ? shape.a0 : shape.a1;
  const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
  v1::AscendLaunch launch;
  launch.set_template_(kNames[tiling.template_() - 1]);
  launch.set_block_dim(tiling.used_cores());
  v1::AscendSoftmaxFields& fields = *launch.mutable_softmax_tiling();
  fields.set_a1(narrow(shape.a1));
  fields.set_r(narrow(shape.r));
  fields.set_a0(narrow(shape.a0));
  fields.set_tile_a(tiling.tile_a());
  fields.set_tile_r(tiling.tile_r());
  fields.set_a_tiles(narrow(CeilDiv(lines, tiling.tile_a())));
  fields.set_a_tail(narrow((lines - 1) % tiling.tile_a() + 1));
  fields.set_r_chunks(narrow(CeilDiv(shape.r, tiling.tile_r())));
  fields.set_r_tail(narrow((shape.r - 1) % tiling.tile_r() + 1));
  fields.set_buffers(tiling.double_buffer() ? 2 : 1);
  fields.set_width(narrow(layout.width));
  fields.set_lines(narrow(layout.lines));
  fields.set_tile_elements(narrow(layout.tile_elements));
  fields.set_scratch_elements(narrow(layout.scratch_elements));
  fields.set_ub_bytes(narrow(layout.ub_bytes));
  return launch;
}

}  // namespace tiletune::ascend
