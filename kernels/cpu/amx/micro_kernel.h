// The AMX micro-kernel, over a class that supplies the tile instructions: the processor's own in
// ops.cc, and a software model in the tests.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/cpu/amx/ops.h"

namespace tiletune::cpu {

template <class Instructions>
class AmxMicroKernel {
 public:
  static void Multiply(const AmxArgs& args, AmxConfig& loaded) {
    const int64_t strips = CeilDiv(args.columns, kStripColumns);
    if (strips == 1) MultiplyColumn<1>(args, loaded);
    if (strips == 2) MultiplyColumn<2>(args, loaded);
    if (strips == 3) MultiplyColumn<3>(args, loaded);
    if (args.element == kI8) AddRowStarts(args);
  }

  static void Restore(const AmxConfig& config) {
    if (config.palette == 0) {
      Instructions::Release();
    } else {
      Instructions::LoadConfig(config);
    }
  }

 private:
  static constexpr int64_t kRowBytes = kAmxSide * kFloatBytes;
  static constexpr int64_t kTileBytes = kAmxSide * kRowBytes;

  // The sums take the first tiles, B the last, and A those that the largest sums leave.
  static constexpr int TileOfSums(int i, int j, int strips) { return i * strips + j; }
  static constexpr int TileOfA(int i) { return 4 + i; }
  static constexpr int TileOfB(int j) { return kAmxTiles - 1 - j; }

  // Where one product of tiles finds its operands. The distances are in bytes.
  struct Source {
    const std::byte* a;
    int64_t a_stride;
    const std::byte* b;
    int64_t strip_bytes;
  };

  // The last steps, where they do not fill a tile. Changing the tiles' shapes would erase the sums,
  // so both operands are copied and padded with zeros. Padding one would not do: 0 times NaN is
  // NaN.
  struct Tail {
    alignas(kLineBytes) std::array<std::byte, kMaxAmxHeight * kTileBytes> a;
    alignas(kLineBytes) std::array<std::byte, kMaxAmxStrips * kTileBytes> b;
  };

  // Calls visit.operator()<i>() for each i below kCount. A tile's number must be a constant.
  template <int kCount, class Visit>
  static void Unrolled(const Visit& visit) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...> /*indices*/) {
      (visit.template operator()<kIndex>(), ...);
    }(std::make_integer_sequence<int, kCount>());
  }

  // Tiles end where C does, so an edge needs no copy, and nothing beyond it is touched.
  static void Configure(int64_t rows, int64_t columns, AmxConfig& loaded) {
    AmxConfig config = {.palette = 1};
    const auto shape = [&](int tile, int64_t tile_rows, int64_t words) {
      config.rows[tile] = static_cast<uint8_t>(std::min<int64_t>(tile_rows, kAmxSide));
      config.row_bytes[tile] = static_cast<uint16_t>(std::min(words * kFloatBytes, kRowBytes));
    };
    const auto strips = static_cast<int>(CeilDiv(columns, kStripColumns));
    for (int i = 0; rows > 0; ++i, rows -= kAmxSide) {
      shape(TileOfA(i), rows, kAmxSide);
      for (int j = 0; j < strips; ++j) {
        shape(TileOfB(j), kAmxSide, columns - j * kStripColumns);
        shape(TileOfSums(i, j, strips), rows, columns - j * kStripColumns);
      }
    }
    if (config == loaded) return;
    loaded = config;
    Instructions::LoadConfig(loaded);
  }

  template <int kStrips>
  static void MultiplyColumn(const AmxArgs& args, AmxConfig& loaded) {
    const StripArgs& in = args.strips;
    Tail tail;
    if (const int64_t steps = in.steps % kAmxSide; steps > 0) {
      tail = {};
      for (int j = 0; j < kStrips; ++j) {
        std::memcpy(&tail.b[j * kTileBytes],
                    in.b + j * in.strip_bytes + (in.steps - steps) * kRowBytes, steps * kRowBytes);
      }
    }
    for (int64_t row = 0; row < args.rows; row += args.register_m) {
      const int64_t rows = std::min(args.register_m, args.rows - row);
      // Whole register tiles share a shape.
      if (row == 0 || rows < args.register_m) Configure(rows, args.columns, loaded);
      if (rows <= kAmxSide) {
        MultiplyTile<1, kStrips>(args, row, rows, tail);
      } else if constexpr (AmxTileFits(2, kStrips)) {
        MultiplyTile<2, kStrips>(args, row, rows, tail);
      }
    }
  }

  template <int kHeight, int kStrips>
  static void MultiplyTile(const AmxArgs& args, int64_t row, int64_t rows, Tail& tail) {
    const StripArgs& in = args.strips;
    const int64_t c_stride = in.c_stride * kFloatBytes;
    const auto sums_of = [&](int tile) {
      return in.c + (row + int64_t{tile / kStrips} * kAmxSide) * in.c_stride +
             tile % kStrips * kStripColumns;
    };
    Unrolled<kHeight * kStrips>([&]<int kTile>() {
      if (in.accumulate) {
        Instructions::template Load<kTile>(sums_of(kTile), c_stride);
      } else {
        Instructions::template Zero<kTile>();
      }
    });

    const auto* const a = reinterpret_cast<const std::byte*>(in.a + row * in.a_stride);
    const int64_t a_stride = in.a_stride * kFloatBytes;
    const int64_t whole = RoundDown(in.steps, kAmxSide);
    for (int64_t i = 0; whole < in.steps && i < rows; ++i) {
      std::memcpy(&tail.a[i * kRowBytes], a + i * a_stride + whole * kFloatBytes,
                  (in.steps - whole) * kFloatBytes);
    }
    const int64_t pass = row / args.register_m;
    int64_t next_fetch = 0;
    for (int64_t step = 0; step < in.steps; step += kAmxSide) {
      const int64_t end = std::min(step + kAmxSide, in.steps);
      PrefetchStrips<kStrips>(in, pass, step, end);
      for (; in.lookahead != nullptr && next_fetch < end; next_fetch += in.steps_between_fetches)
        in.lookahead->Fetch(in.lines_in_a_fetch);
      AddProducts<kHeight, kStrips>(args, step < whole ? Source{.a = a + step * kFloatBytes,
                                                                .a_stride = a_stride,
                                                                .b = in.b + step * kRowBytes,
                                                                .strip_bytes = in.strip_bytes}
                                                       : Source{.a = tail.a.data(),
                                                                .a_stride = kRowBytes,
                                                                .b = tail.b.data(),
                                                                .strip_bytes = kTileBytes});
    }
    Unrolled<kHeight * kStrips>(
        [&]<int kTile>() { Instructions::template Store<kTile>(sums_of(kTile), c_stride); });
  }

  // Each operand is loaded just before its first product, so that loads overlap earlier products.
  template <int kHeight, int kStrips>
  static void AddProducts(const AmxArgs& args, const Source& from) {
    Unrolled<kHeight * kStrips>([&]<int kTile>() {
      constexpr int kI = kTile / kStrips;
      constexpr int kJ = kTile % kStrips;
      static_assert(TileOfSums(kI, kJ, kStrips) == kTile);
      if constexpr (kJ == 0)
        Instructions::template Load<TileOfA(kI)>(from.a + from.a_stride * kI * kAmxSide,
                                                 from.a_stride);
      if constexpr (kI == 0) {
        const std::byte* const b = from.b + kJ * from.strip_bytes;
        if (args.stream_b) {
          Instructions::template Stream<TileOfB(kJ)>(b, kRowBytes);
        } else {
          Instructions::template Load<TileOfB(kJ)>(b, kRowBytes);
        }
      }
      if (args.element == kI8) {
        Instructions::template AddSignedTimesUnsigned<kTile, TileOfA(kI), TileOfB(kJ)>();
      } else {
        Instructions::template AddBf16<kTile, TileOfA(kI), TileOfB(kJ)>();
      }
    });
  }

  template <int kStrips>
  static void PrefetchStrips(const StripArgs& in, int64_t pass, int64_t step, int64_t end) {
    // A product of tiles is too short to hide prefetches of lines that are already near.
    const bool repeats = pass > 0 && in.ahead_in_a_tile == 0;
    if (repeats || in.ahead == reinterpret_cast<uintptr_t>(in.b)) return;
    const uintptr_t start = in.ahead + pass * in.ahead_in_a_tile;
    for (int64_t at = RoundUp(step * in.ahead_in_a_step, kLineBytes); at < end * in.ahead_in_a_step;
         at += kLineBytes) {
      for (int j = 0; j < kStrips; ++j) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie outside B.
        __builtin_prefetch(reinterpret_cast<const void*>(start + at + j * in.strip_bytes), 0, 2);
      }
    }
  }

  // Cancels the offset of B's bytes. Like the tiles' own sums, these wrap around.
  static void AddRowStarts(const AmxArgs& args) {
    using Line [[gnu::vector_size(kRowBytes)]] = uint32_t;
    const StripArgs in = args.strips;
    const int64_t columns = args.columns;
    for (int64_t row = 0; row < args.rows; ++row) {
      const auto start = static_cast<uint32_t>(in.row_starts[row]);
      float* const c = in.c + row * in.c_stride;
      int64_t column = 0;
      for (; column + kAmxSide <= columns; column += kAmxSide) {
        Line sums;
        std::memcpy(&sums, c + column, sizeof(sums));
        sums += start;
        std::memcpy(c + column, &sums, sizeof(sums));
      }
      for (; column < columns; ++column) {
        uint32_t sum = 0;
        std::memcpy(&sum, c + column, sizeof(sum));
        sum += start;
        std::memcpy(c + column, &sum, sizeof(sum));
      }
    }
  }
};

}  // namespace tiletune::cpu
