#include "kernels/cpu/matmul/strip_product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"

namespace tiletune::cpu {
namespace {

// Without double buffering, a register tile of 1 to 4 strips prefetches this many bytes ahead. Each
// strip is a stream for the hardware prefetcher, which reads several streams faster when left
// alone.
constexpr std::array<int64_t, kMaxStrips> kNearBytes = {4096, 1024, 256, 256};

// Cache lines in one burst of prefetches. Longer bursts interrupt the arithmetic less often, but
// can stall it.
constexpr int64_t kUsualBurst = 4;

uintptr_t AddressOf(const std::byte* data) { return reinterpret_cast<uintptr_t>(data); }

bool SameB(const Block& a, const Block& b) {
  return a.batch_item == b.batch_item && a.n0 == b.n0 && a.k0 == b.k0 && a.k == b.k;
}

bool SameA(const Block& a, const Block& b) {
  return a.batch_item == b.batch_item && a.m0 == b.m0 && a.k0 == b.k0 && a.k == b.k;
}

}  // namespace

StripProduct::StripProduct(const MatmulPlan& plan, const Operands& operands, float* scratch)
    : plan_(plan),
      operands_(operands),
      element_(ElementOf(plan.shape.b.dtype)),
      arithmetic_(ArithmeticOf(plan.tiling.cpu().micro_kernel())),
      pack_a_(plan.tiling.cpu().pack_a()),
      pack_b_(plan.tiling.cpu().pack_b()),
      double_buffer_(plan.tiling.double_buffer()),
      register_m_(plan.tiling.cpu().register_m()),
      register_n_(plan.tiling.cpu().register_n()),
      strip_bytes_(pack_b_ ? plan.layout.strip_stride * kFloatBytes
                           : StripBytes(element_, plan.shape.k)),
      kernels_(&plan.strip_kernels[arithmetic_][element_]),
      height_(register_m_),
      a_panel_(scratch),
      row_starts_(reinterpret_cast<int32_t*>(
          scratch + (pack_a_ ? plan.layout.base_m * plan.layout.a_stride : 0))),
      b_panel_(reinterpret_cast<std::byte*>(scratch + plan.layout.a_panel)),
      sums_(scratch + plan.layout.a_panel + plan.layout.b_panel) {
  if (UsesAmx(plan.tiling.cpu().micro_kernel())) amx_.emplace(*plan.amx_ops);
}

void StripProduct::Compute(const Block& block, float* partial) {
  const BaseTiles tiles(plan_, operands_, block, sums_, partial);
  for (std::optional<Block> tile = tiles.First(); tile;) {
    const std::optional<Block> next = tiles.After(*tile);
    LoadPanels(tiles, *tile);
    StripArgs args = ArgsOf(tiles, *tile);
    const std::byte* const after =
        double_buffer_ && next ? LookAhead(tiles, *tile, *next, args) : nullptr;
    Multiply(*tile, after, args);
    tiles.Finish(*tile);
    tile = next;
  }
}

// Arranges for the next base tile's B to be prefetched during this one. Returns its start, if that
// is left to the micro-kernel's own prefetches.
const std::byte* StripProduct::LookAhead(const BaseTiles& tiles, const Block& tile,
                                         const Block& next, StripArgs& args) {
  if (!pack_b_) return StripsOf(next);
  if (SameB(tile, next)) return nullptr;
  const Region plain = tiles.RegionOfB(next);
  // Whole rows along K lie as strips do.
  if (plan_.shape.trans_b && plain.columns == plain.stride) return plain.data;
  FetchPlainWeights(plain, tile, args);
  return nullptr;
}

void StripProduct::LoadA(const Region& rows) {
  const StripCopyOps& ops = plan_.strip_copy_ops;
  Arithmetic arithmetic = arithmetic_;
  height_ = register_m_;
  if (element_ == kI8 && arithmetic == kWidening && !plan_.shape.trans_a) {
    const auto& bounded =
        plan_.strip_kernels[kBoundedProducts][kI8][register_n_ / kStripColumns - 1];
    const int64_t tallest = kMaxTileRows - std::ranges::count(bounded, nullptr);
    if (tallest > 0 && ops.are_bounded(rows)) {
      arithmetic = kBoundedProducts;
      height_ = std::min(height_, tallest);
    }
  }
  kernels_ = &plan_.strip_kernels[arithmetic][element_];
  ops.load_rows[element_](arithmetic, rows, plan_.shape.trans_a, a_panel_, plan_.layout.a_stride,
                          row_starts_);
}

void StripProduct::LoadPanels(const BaseTiles& tiles, const Block& tile) {
  const StripCopyOps& ops = plan_.strip_copy_ops;
  if (pack_a_ && !(loaded_ && SameA(*loaded_, tile))) LoadA(tiles.RegionOfA(tile));
  if (pack_b_ && !(loaded_ && SameB(*loaded_, tile)))
    ops.pack[element_](tiles.RegionOfB(tile), plan_.shape.trans_b, b_panel_, strip_bytes_);
  loaded_ = tile;
}

const std::byte* StripProduct::StripsOf(const Block& tile) const {
  if (pack_b_) return b_panel_;
  const int64_t matrix = plan_.shape.b.count == 1 ? 0 : tile.batch_item;
  return static_cast<const std::byte*>(operands_.weights) +
         matrix * PackedMatrixBytes(plan_.shape) + tile.n0 / kStripColumns * strip_bytes_ +
         StripBytes(element_, tile.k0);
}

StripArgs StripProduct::ArgsOf(const BaseTiles& tiles, const Block& tile) const {
  const Sums sums = tiles.SumsOf(tile);
  const int64_t steps = CeilDiv(tile.k, StepDepth(element_));
  return {.a = pack_a_ ? a_panel_ : reinterpret_cast<const float*>(tiles.RegionOfA(tile).data),
          .a_stride = pack_a_ ? plan_.layout.a_stride : plan_.shape.a.stride / StepDepth(element_),
          .row_starts = row_starts_,
          .b = StripsOf(tile),
          .strip_bytes = strip_bytes_,
          .c = sums.data,
          .c_stride = sums.stride,
          .steps = StepDepth(element_) > 1 ? RoundUp(steps, 2) : steps,
          .accumulate = tiles.Accumulates(tile)};
}

// Spreads the prefetches of the next panel evenly over a base tile's steps. The pace is a sixteenth
// faster than needed, so that the last cache lines arrive before the base tile ends.
void StripProduct::FetchPlainWeights(const Region& next, const Block& tile, StripArgs& args) {
  const int64_t bytes = ElementBytes(plan_.shape.b.dtype);
  const int64_t lines = next.rows * (CeilDiv(next.columns * bytes, kLineBytes) + 1);
  const int64_t calls = CeilDiv(tile.m, height_) * CeilDiv(tile.n, register_n_);
  lookahead_ = Lookahead(next.data, next.rows, next.columns * bytes, next.stride * bytes);
  args.lookahead = &lookahead_;
  args.steps_between_fetches = RoundUp(CeilDiv(calls * args.steps * kUsualBurst, lines), 4);
  args.lines_in_a_fetch =
      CeilDiv(lines + lines / 16, calls * CeilDiv(args.steps, args.steps_between_fetches));
}

// `after` is where the next base tile's B starts, if that is to be prefetched here.
void StripProduct::Multiply(const Block& tile, const std::byte* after, StripArgs args) {
  const int64_t strips = register_n_ / kStripColumns;
  const int64_t passes = CeilDiv(tile.m, height_);
  const bool looks_far = pack_b_ ? after != nullptr : double_buffer_;
  args.ahead_in_a_step = looks_far ? CeilDiv(StepBytes(element_), passes)
                         : pack_b_ ? 0
                                   : StepBytes(element_);
  args.ahead_in_a_tile = looks_far ? CeilDiv(args.steps * StepBytes(element_), passes) : 0;
  for (int64_t column = 0;; column += register_n_) {
    const bool is_last = column + register_n_ >= tile.n;
    args.ahead = !looks_far ? AddressOf(args.b) + (pack_b_ ? 0 : kNearBytes[strips - 1])
                 : pack_b_  ? AddressOf(after) + column * tile.k * ElementBytes(plan_.shape.b.dtype)
                 : is_last && after != nullptr ? AddressOf(after)
                                               : AddressOf(args.b) + strips * strip_bytes_;
    const int64_t columns = std::min(register_n_, tile.n - column);
    if (amx_) {
      amx_->Multiply({.strips = args,
                      .element = element_,
                      .rows = tile.m,
                      .columns = columns,
                      .register_m = register_m_,
                      .stream_b = plan_.tiling.cpu().stream_b()});
    } else {
      MultiplyRows(args, tile.m, columns);
    }
    if (is_last) return;
    args.b += strips * strip_bytes_;
    args.c += register_n_;
  }
}

// Cuts the rows into register tiles of nearly equal height, since a low tile has too few sums to
// hide the latency of a multiply-add.
void StripProduct::MultiplyRows(StripArgs args, int64_t rows, int64_t columns) const {
  const int64_t tiles = CeilDiv(rows, height_);
  const int64_t taller = rows % tiles;
  for (int64_t tile = 0; tile < tiles; tile += args.tiles) {
    const int64_t height = rows / tiles + (tile < taller ? 1 : 0);
    if (columns % kStripColumns == 0) {
      args.tiles = (tile < taller ? taller : tiles) - tile;
      (*kernels_)[columns / kStripColumns - 1][height - 1](args);
    } else {
      MultiplyEdge(args, height, columns);
    }
    if (tile + args.tiles == tiles) return;
    args.a += args.tiles * height * args.a_stride;
    args.c += args.tiles * height * args.c_stride;
    args.row_starts += pack_a_ ? args.tiles * height : 0;
    args.ahead += args.tiles * args.ahead_in_a_tile;
  }
}

// Computes one register tile that ends within a strip, on a copy of its sums, so that nothing is
// written beyond the edge.
void StripProduct::MultiplyEdge(StripArgs args, int64_t rows, int64_t columns) const {
  constexpr int64_t kWidth = kMaxStrips * kStripColumns;
  alignas(kLineBytes) std::array<float, kMaxTileRows * kWidth> copy;
  const int64_t padded = RoundUp(columns, kStripColumns);
  float* const c = std::exchange(args.c, copy.data());
  const int64_t c_stride = std::exchange(args.c_stride, padded);
  for (int64_t row = 0; args.accumulate && row < rows; ++row) {
    std::fill_n(&copy[(row + 1) * padded - kStripColumns], kStripColumns, 0.0F);
    std::memcpy(&copy[row * padded], c + row * c_stride, columns * kFloatBytes);
  }
  (*kernels_)[padded / kStripColumns - 1][rows - 1](args);
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(c + row * c_stride, &copy[row * padded], columns * kFloatBytes);
  }
}

}  // namespace tiletune::cpu
