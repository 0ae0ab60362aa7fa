#include "kernels/cpu/matmul/stream_product.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace tiletune::cpu {
namespace {

// All rows of A go by this many bytes of each stream, which stay in L1 meanwhile, before the next.
constexpr int64_t kRunBytes = 256;

}  // namespace

StreamProduct::StreamProduct(const MatmulPlan& plan, const Operands& operands, float* scratch)
    : plan_(plan),
      operands_(operands),
      ops_(StreamOpsForHost()),
      element_(ElementOf(plan.shape.b.dtype)),
      element_bytes_(ElementBytes(plan.shape.b.dtype)),
      register_m_(plan.tiling.cpu().register_m()),
      width_(plan.tiling.cpu().register_n()),
      streams_(plan.tiling.cpu().streams()),
      a_panel_(scratch),
      a_words_(scratch + plan.layout.a_panel),
      tile_sums_(a_words_ + RoundUp(plan.layout.base_m * streams_, kLineFloats)),
      sums_(a_words_ + plan.layout.extra) {}

void StreamProduct::Compute(const Block& block, float* partial) {
  const BaseTiles tiles(plan_, operands_, block, sums_, partial);
  const auto load =
      (plan_.shape.trans_a ? plan_.copy_ops.transpose : plan_.copy_ops.widen)[element_];
  for (std::optional<Block> tile = tiles.First(); tile; tile = tiles.After(*tile)) {
    load(tiles.RegionOfA(*tile), a_panel_, plan_.layout.a_stride);
    Multiply(*tile, tiles.RegionOfB(*tile));
    const Sums sums = tiles.SumsOf(*tile);
    ops_.collect[element_](tile_sums_, tile->m, tile->n, tiles.Accumulates(*tile), sums.data,
                           sums.stride);
    tiles.Finish(*tile);
  }
}

void StreamProduct::Multiply(const Block& tile, const Region& b) {
  std::fill_n(tile_sums_, tile.m * RoundUp(tile.n, width_), 0.0F);
  // Stretches of an odd length keep the streams out of each other's cache sets.
  const int64_t stretch = std::max<int64_t>(RoundDown(tile.k / streams_ + 1, 2) - 1, 0);
  for (int64_t k = 0; k < stretch; ++k)
    MultiplyPass(tile, b, {.first = k, .spacing = stretch, .count = streams_});
  // A pass takes whole pairs of rows, or a single row.
  const int64_t even = RoundDown(tile.k, 2);
  for (int64_t k = stretch * streams_; k < even; k += streams_)
    MultiplyPass(tile, b, {.first = k, .spacing = 1, .count = std::min(streams_, even - k)});
  if (even < tile.k) MultiplyPass(tile, b, {.first = even, .spacing = 0, .count = 1});
}

// Gathers the elements of A that a pass takes. A single row of B is its own partner, times zero.
StreamArgs StreamProduct::Begin(const Block& tile, const Region& b, const Pass& pass) const {
  const int64_t in_a_step = element_ == kI8 && ops_.pairs_bytes ? 2 : 1;
  const int64_t steps = CeilDiv(pass.count, in_a_step);
  for (int64_t row = 0; row < tile.m; ++row) {
    const float* const values = a_panel_ + row * plan_.layout.a_stride + pass.first;
    float* const words = a_words_ + row;
    if (element_ != kI8) {
      for (int64_t step = 0; step < steps; ++step)
        words[step * tile.m] = values[step * pass.spacing];
      continue;
    }
    const auto bits = [&](int64_t i) {
      return static_cast<uint32_t>(i < pass.count ? static_cast<int32_t>(values[i * pass.spacing])
                                                  : 0);
    };
    for (int64_t step = 0; step < steps; ++step) {
      const uint32_t word =
          in_a_step == 1 ? bits(step) : (bits(2 * step) & 0xFFFF) | bits(2 * step + 1) << 16;
      std::memcpy(words + step * tile.m, &word, sizeof(word));
    }
  }
  const int64_t row_bytes = b.stride * element_bytes_;
  return {.a = a_words_,
          .rows = tile.m,
          .b = b.data + pass.first * row_bytes,
          .step_bytes = in_a_step * pass.spacing * row_bytes,
          .partner_bytes = pass.spacing * row_bytes,
          .steps = steps,
          .sums = tile_sums_};
}

void StreamProduct::MultiplyPass(const Block& tile, const Region& b, const Pass& pass) const {
  StreamArgs args = Begin(tile, b, pass);
  const int64_t tile_bytes = width_ * element_bytes_;
  const int64_t gap = (b.stride - tile.n) * element_bytes_;
  const int64_t whole = tile.n / width_;
  // With one register tile of rows, and no gap for the prefetches to jump, runs are of no use.
  const int64_t run = tile.m <= register_m_ && gap == 0 ? whole : kRunBytes / tile_bytes;
  const int64_t ahead = plan_.tiling.double_buffer() ? kRunBytes : 0;
  for (int64_t done = 0; done < whole; done += run) {
    args.tiles = std::min(run, whole - done);
    const bool is_last = done + run >= whole;
    MultiplyRun(args, ahead > 0 && is_last && gap > 0 ? (b.stride - done * width_) * element_bytes_
                                                      : ahead);
    args.b += args.tiles * tile_bytes;
    args.sums += args.tiles * width_ * tile.m;
  }
  if (whole * width_ == tile.n) return;
  args.b -= (width_ - tile.n % width_) * element_bytes_;
  args.tiles = 1;
  MultiplyRun(args, 0);
}

// Cuts the rows into register tiles of nearly equal height, each of which prefetches its share of
// the run that lies `ahead`.
void StreamProduct::MultiplyRun(StreamArgs args, int64_t ahead) const {
  const int64_t tile_bytes = width_ * element_bytes_;
  const auto count = static_cast<int32_t>(CeilDiv(args.rows, register_m_));
  const int32_t height = static_cast<int32_t>(args.rows) / count;
  const int32_t taller = static_cast<int32_t>(args.rows) % count;
  const int64_t share = (static_cast<int32_t>(tile_bytes) + count - 1) / count;
  args.ahead = ahead;
  args.ahead_in_a_tile = share - tile_bytes;
  for (int32_t i = 0; i < count; ++i) {
    const int64_t rows = height + (i < taller ? 1 : 0);
    ops_.kernels[element_][rows - 1](args);
    args.a += rows;
    args.sums += rows * width_;
    args.ahead += args.tiles * share;
  }
}

}  // namespace tiletune::cpu
