#include "kernels/cpu/matmul/block_product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "ops/operands.h"

namespace tiletune::cpu {
namespace {

using Form = PanelLoader::Form;

// A longer distance of prefetching hides more latency, but holds more of the cache.
constexpr int64_t kDotAheadBytes = 1024;

PanelLoader::Options OptionsForA(const MatmulPlan& plan, float* scratch) {
  const MatmulLayout& layout = plan.layout;
  const Form packed = plan.shape.trans_a ? Form::kTransposedRows : Form::kRows;
  return {.form = plan.tiling.cpu().pack_a() ? packed : Form::kInPlace,
          .element = ElementOf(plan.shape.a.dtype),
          .element_bytes = ElementBytes(plan.shape.a.dtype),
          .stride = layout.a_stride,
          .buffers = {scratch, scratch + (layout.copies - 1) * layout.a_panel},
          .load_rows = plan.tiling.cpu().micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT
                           ? plan.dot_ops.load_rows[ElementOf(plan.shape.a.dtype)]
                           : nullptr};
}

PanelLoader::Options OptionsForB(const MatmulPlan& plan, float* scratch) {
  const MatmulLayout& layout = plan.layout;
  float* first = scratch + layout.copies * layout.a_panel;
  const Form packed = plan.shape.trans_b ? Form::kTransposedStrips : Form::kStrips;
  return {.form = plan.tiling.cpu().pack_b() ? packed : Form::kInPlace,
          .element = ElementOf(plan.shape.b.dtype),
          .element_bytes = ElementBytes(plan.shape.b.dtype),
          .stride = layout.strip_stride,
          .strip_width = plan.tiling.cpu().register_n(),
          .buffers = {first, first + (layout.copies - 1) * layout.b_panel}};
}

// The distance between the rows that one register tile takes from weights that are read in place.
// The next tile takes the row after each of those rows, so every prefetcher stream continues from
// tile to tile. The distance is odd, which keeps the streams out of each other's cache sets. As
// many tiles as the distance are interleaved in this way, and any further tile takes adjacent rows.
int64_t Spread(int64_t tiles) { return tiles < 3 ? 0 : tiles - 1 + tiles % 2; }

}  // namespace

BlockProduct::BlockProduct(const MatmulPlan& plan, const Operands& operands, float* scratch)
    : plan_(plan),
      operands_(operands),
      m_first_(plan.tiling.traversal() == v1::TRAVERSAL_M_FIRST),
      double_buffer_(plan.tiling.double_buffer()),
      dot_(plan.tiling.cpu().micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT),
      pack_a_(plan.tiling.cpu().pack_a()),
      pack_b_(plan.tiling.cpu().pack_b()),
      register_m_(plan.tiling.cpu().register_m()),
      register_n_(plan.tiling.cpu().register_n()),
      columns_per_width_(dot_ ? 1 : plan.lanes),
      kernels_(dot_ ? plan.dot_ops.kernels : plan.outer_products),
      a_(plan.copy_ops, OptionsForA(plan, scratch)),
      b_(plan.copy_ops, OptionsForB(plan, scratch)),
      b_edge_(scratch + plan.layout.copies * (plan.layout.a_panel + plan.layout.b_panel)),
      sums_(b_edge_ + plan.layout.extra) {}

void BlockProduct::Compute(const Block& block, float* partial) {
  const BaseTiles tiles(plan_, operands_, block, sums_, partial);
  Block tile = tiles.First();
  a_.Begin(tiles.RegionOfA(tile));
  b_.Begin(tiles.RegionOfB(tile));
  while (true) {
    if (b_.loading()) PackEdgeOfB(tiles, tile);
    a_.Finish();
    b_.Finish();
    const std::optional<Block> next = tiles.After(tile);
    if (next) {
      const bool new_k = next->k0 != tile.k0;
      if (new_k || next->m0 != tile.m0) a_.Begin(tiles.RegionOfA(*next));
      if (new_k || next->n0 != tile.n0) b_.Begin(tiles.RegionOfB(*next));
    }
    Multiply(tile, tiles.SumsOf(tile), tiles.Accumulates(tile));
    tiles.Finish(tile);
    if (!next) return;
    tile = *next;
  }
}

// Packs the last strip of a B that is otherwise read in place, if the strip ends in a partial
// vector, because loading a whole vector there would read past the end of B.
void BlockProduct::PackEdgeOfB(const BaseTiles& tiles, const Block& tile) {
  if (pack_b_ || tile.n % columns_per_width_ == 0) return;
  Block edge = tile;
  edge.n = tile.n % register_n_;
  edge.n0 += tile.n - edge.n;
  plan_.copy_ops.strips[ElementOf(plan_.shape.b.dtype)](tiles.RegionOfB(edge), register_n_, b_edge_,
                                                        0);
}

// Spreads the prefetches of the next panels evenly over a base tile's steps of K. The pace is a
// sixteenth faster than needed, so that the last cache lines arrive before the base tile ends.
void BlockProduct::PaceLookahead(const Block& tile, TileArgs& args) const {
  const int64_t lines = a_.lines() + b_.lines();
  if (!double_buffer_ || lines == 0) return;
  // Cache lines in one burst. Longer bursts interrupt the arithmetic less often, but can stall it.
  constexpr int64_t kUsualBurst = 3;
  // The elements of K that one pass of the micro-kernel's innermost loop covers, once unrolled.
  const int64_t unit = !dot_ ? 4 : kLineBytes / ElementBytes(plan_.shape.b.dtype);
  const int64_t calls = CeilDiv(tile.m, register_m_) * CeilDiv(tile.n, register_n_);
  args.k_between_fetches =
      std::min(RoundUp(CeilDiv(calls * tile.k * kUsualBurst, lines), unit), RoundUp(tile.k, unit));
  args.lines_in_a_fetch =
      CeilDiv(lines + lines / 16, calls * CeilDiv(tile.k, args.k_between_fetches));
}

TileArgs BlockProduct::ArgsOf(const Block& tile, const Sums& sums, bool accumulate) const {
  const OperandLayout& b = plan_.shape.b;
  TileArgs args = {
      .a_stride = pack_a_ ? plan_.layout.a_stride : plan_.shape.a.stride,
      .b_stride = pack_b_ ? register_n_ : b.stride,
      .b_tile_stride = pack_b_ ? plan_.layout.strip_stride : register_n_ * (dot_ ? b.stride : 1),
      .c_stride = sums.stride,
      .k = tile.k,
      .accumulate = accumulate,
      .integer = b.dtype == v1::DTYPE_I8};
  PaceLookahead(tile, args);
  return args;
}

Lookahead* BlockProduct::AdvanceLookahead() {
  Lookahead* const ahead_in_a = a_.Advance();
  Lookahead* const ahead_in_b = b_.Advance();
  return ahead_in_b != nullptr ? ahead_in_b : ahead_in_a;
}

// The first row and the height of a pass along M. A dot product's are of nearly equal height, since
// a low tile has too few sums to hide the latency of a multiply-add.
std::pair<int64_t, int64_t> BlockProduct::RowsOfPass(const Block& tile, int64_t pass,
                                                     int64_t passes) const {
  if (!dot_) return {pass * register_m_, std::min(register_m_, tile.m - pass * register_m_)};
  const int64_t low = tile.m / passes;
  const int64_t taller = tile.m % passes;
  return {pass * low + std::min(pass, taller), low + (pass < taller ? 1 : 0)};
}

// The bytes from a dot product's column of B to what it prefetches. One pass prefetches a little
// ahead of itself, and several share out the columns that come next.
int64_t BlockProduct::NextColumns(const Block& tile, int64_t passes, int64_t column_spread) const {
  if (passes == 1) return kDotAheadBytes;
  const int64_t columns = !m_first_ ? tile.n : column_spread > 0 ? 1 : register_n_;
  return columns * plan_.shape.b.stride * ElementBytes(plan_.shape.b.dtype);
}

void BlockProduct::Multiply(const Block& tile, const Sums& sums, bool accumulate) {
  const OperandLayout& b = plan_.shape.b;
  TileArgs args = ArgsOf(tile, sums, accumulate);
  const int64_t strip_bytes = args.b_tile_stride * (pack_b_ ? kFloatBytes : ElementBytes(b.dtype));
  const auto& kernels =
      kernels_[pack_b_ ? kF32 : ElementOf(b.dtype)][register_n_ / columns_per_width_ - 1];
  const int64_t whole_strips = tile.n / register_n_;

  const bool streams = !double_buffer_ && (dot_ || (plan_.mirrored && !pack_a_));
  const int64_t column_spread = streams && dot_ ? Spread(whole_strips) : 0;
  const int64_t row_spread = streams && !dot_ ? Spread(tile.m / register_m_) : 0;

  const int64_t passes = CeilDiv(tile.m, register_m_);
  const int64_t next_bytes = NextColumns(tile, passes, column_spread);
  const int64_t share = CeilDiv(tile.k * ElementBytes(b.dtype), passes);
  args.ahead_in_a_line = CeilDiv(kLineBytes, passes);

  const auto call = [&, common = args](int64_t pass, int64_t strip, int64_t count) {
    auto [row, rows] = RowsOfPass(tile, pass, passes);
    args = common;
    args.tiles = count;
    args.ahead = streams ? next_bytes + pass * share : 0;
    if (row < row_spread * register_m_) {
      row /= register_m_;
      args.a_stride *= row_spread;
      args.c_stride *= row_spread;
    }
    args.a = reinterpret_cast<const float*>(a_.current()) + row * common.a_stride;
    args.b = b_.current() + strip * strip_bytes;
    args.c = sums.data + row * sums.stride + strip * register_n_;
    if (strip < column_spread) {
      args.b = b_.current() + strip * b.stride * ElementBytes(b.dtype);
      args.c = sums.data + row * sums.stride + strip;
      args.b_tile_stride = b.stride;
      args.b_stride *= column_spread;
      args.c_column_stride = column_spread;
    }
    if (double_buffer_) args.lookahead = AdvanceLookahead();
    if (strip < whole_strips) {
      kernels[rows - 1](args);
    } else {
      MultiplyEdge(args, rows, tile.n - strip * register_n_);
    }
  };

  WalkRegisterTiles(tile, column_spread, call);
}

template <typename Call>
void BlockProduct::WalkRegisterTiles(const Block& tile, int64_t column_spread, Call call) const {
  const int64_t whole_strips = tile.n / register_n_;
  const int64_t strips = CeilDiv(tile.n, register_n_);
  const int64_t passes = CeilDiv(tile.m, register_m_);
  if (m_first_ && passes > 1) {
    for (int64_t strip = 0; strip < strips; ++strip) {
      for (int64_t pass = 0; pass < passes; ++pass) call(pass, strip, 1);
    }
    return;
  }
  for (int64_t pass = 0; pass < passes; ++pass) {
    if (column_spread > 0) call(pass, 0, column_spread);
    if (whole_strips > column_spread) call(pass, column_spread, whole_strips - column_spread);
    if (whole_strips < strips) call(pass, whole_strips, 1);
  }
}

// Computes the narrower register tile at a base tile's right edge. If the tile ends in a partial
// vector, the micro-kernel works on a copy of the sums, so that it writes nothing beyond the edge.
void BlockProduct::MultiplyEdge(TileArgs args, int64_t rows, int64_t columns) const {
  const int64_t width = CeilDiv(columns, columns_per_width_);
  if (columns % columns_per_width_ == 0) {
    return kernels_[pack_b_ ? kF32 : ElementOf(plan_.shape.b.dtype)][width - 1][rows - 1](args);
  }
  if (!pack_b_) {
    args.b = reinterpret_cast<const std::byte*>(b_edge_);
    args.b_stride = register_n_;
  }
  alignas(kLineBytes) std::array<float, size_t{kMaxTileRows} * kMaxTileWidth * kMaxLanes> copy;
  float* const c = std::exchange(args.c, copy.data());
  const int64_t c_stride = std::exchange(args.c_stride, register_n_);
  std::fill_n(copy.data(), rows * register_n_, 0.0F);
  for (int64_t row = 0; args.accumulate && row < rows; ++row) {
    std::memcpy(&copy[row * register_n_], c + row * c_stride, columns * kFloatBytes);
  }
  kernels_[kF32][width - 1][rows - 1](args);
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(c + row * c_stride, &copy[row * register_n_], columns * kFloatBytes);
  }
}

}  // namespace tiletune::cpu
