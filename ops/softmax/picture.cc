#include "ops/softmax/picture.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tiletune {

SplitPicture SoftmaxPicture(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling) {
  // The outlines of more tiles than this would hide their colours.
  constexpr int64_t kMostOutlined = 60;
  const bool strips = shape.a0 > 1;
  const bool splits_rows = tiling.template_() == v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW;
  const int64_t columns = strips ? shape.a0 : shape.r;
  const int64_t width = strips ? tiling.tile_a() : splits_rows ? tiling.tile_r() : shape.r;
  const int64_t height = strips ? 1 : tiling.tile_a();
  const int64_t across = CeilDiv(columns, width);
  const int64_t tiles = CeilDiv(shape.a1, height) * across;
  SplitPicture picture = {.rows = shape.a1,
                          .columns = columns,
                          .row_name = "A1",
                          .column_name = strips ? "A0" : "R",
                          .pieces = tiles,
                          .caption = "a colour for each core"};
  for (int64_t tile = 0; tile < std::min(tiles, SplitPicture::kMostBoxes); ++tile) {
    const int64_t row = tile / across * height;
    const int64_t column = tile % across * width;
    picture.boxes.push_back({.row = static_cast<double>(row),
                             .column = static_cast<double>(column),
                             .rows = static_cast<double>(std::min(height, shape.a1 - row)),
                             .columns = static_cast<double>(std::min(width, columns - column)),
                             .core = tile * tiling.used_cores() / tiles,
                             .outline = tiles > kMostOutlined ? SplitPicture::Outline::kNone
                                                              : SplitPicture::Outline::kSolid});
  }
  return picture;
}

}  // namespace tiletune
