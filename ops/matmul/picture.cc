#include "ops/matmul/picture.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ops/matmul/block_schedule.h"

namespace tiletune {
namespace {

SplitPicture::Box BoxOf(const Block& block) {
  return {.row = static_cast<double>(block.m0),
          .column = static_cast<double>(block.n0),
          .rows = static_cast<double>(block.m),
          .columns = static_cast<double>(block.n)};
}

}  // namespace

SplitPicture MatmulPicture(const MatmulShape& shape, const v1::MatmulTiling& tiling) {
  using Outline = SplitPicture::Outline;
  const BlockSchedule blocks(shape, tiling);
  SplitPicture picture = {.rows = shape.m,
                          .columns = shape.n,
                          .row_name = "M",
                          .column_name = "N",
                          .pieces = blocks.items() / shape.batch,
                          .caption = blocks.split_tiles() > 0
                                         ? absl::StrCat("stripes: ", blocks.slices(),
                                                        " slices of K; dashed: a base tile")
                                         : "a colour for each core; dashed: a base tile"};
  int64_t drawn = 0;
  for (int64_t tile = 0; tile < blocks.tiles_per_product() && drawn < SplitPicture::kMostBoxes;
       ++tile) {
    const SplitPicture::Box whole = BoxOf(blocks.Tile(tile));
    const int64_t slices = tile < blocks.whole_tiles() ? 1 : blocks.slices();
    SplitPicture::Box stripe = whole;
    stripe.rows /= static_cast<double>(slices);
    stripe.outline = slices == 1 ? Outline::kSolid : Outline::kNone;
    for (int64_t slice = 0; slice < slices; ++slice, ++drawn) {
      stripe.row = whole.row + stripe.rows * static_cast<double>(slice);
      stripe.core = blocks.SliceItem(tile, slice) % tiling.used_cores();
      picture.boxes.push_back(stripe);
    }
    if (slices > 1) picture.boxes.push_back(whole);
  }
  SplitPicture::Box& base = picture.boxes.emplace_back(BoxOf(blocks.Tile(0)));
  base.rows = std::min<double>(tiling.base_m(), base.rows);
  base.columns = std::min<double>(tiling.base_n(), base.columns);
  base.outline = Outline::kDashed;
  return picture;
}

}  // namespace tiletune
