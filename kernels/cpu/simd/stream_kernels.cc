// The stream micro-kernels: one for each element type of B and height of the register tile.

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/stream_kernels.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include <algorithm>
#include <utility>

#include "hwy/highway.h"
#include "kernels/cpu/simd/arithmetic-inl.h"
#include "kernels/cpu/simd/stream_ops.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would hide the vectors' target attributes.

// Vector v of the result holds byte v of each word.
HWY_INLINE void LoadBytes(const std::byte* b, [[maybe_unused]] int64_t partner_bytes,
                          Vector (&parts)[4]) {
  const auto words = hn::BitCast(Words(), LoadWords(b));
#if TILETUNE_AVX
  const hn::Repartition<int16_t, Floats> d;
  const auto partner = hn::BitCast(Words(), LoadWords(b + partner_bytes));
  const auto low = hn::OddEven(hn::BitCast(d, hn::ShiftLeft<16>(partner)), hn::BitCast(d, words));
  const auto high = hn::OddEven(hn::BitCast(d, partner), hn::BitCast(d, hn::ShiftRight<16>(words)));
  parts[0] = hn::BitCast(Floats(), hn::ShiftRight<8>(hn::ShiftLeft<8>(low)));
  parts[1] = hn::BitCast(Floats(), hn::ShiftRight<8>(low));
  parts[2] = hn::BitCast(Floats(), hn::ShiftRight<8>(hn::ShiftLeft<8>(high)));
  parts[3] = hn::BitCast(Floats(), hn::ShiftRight<8>(high));
#else
  const auto values = hn::BitCast(Ints(), words);
  parts[0] = hn::BitCast(Floats(), SignedByte<0>(values));
  parts[1] = hn::BitCast(Floats(), SignedByte<1>(values));
  parts[2] = hn::BitCast(Floats(), SignedByte<2>(values));
  parts[3] = hn::BitCast(Floats(), SignedByte<3>(values));
#endif
}

template <Element E, int kVectors>
HWY_INLINE void LoadStep(const std::byte* b, int64_t partner_bytes, Vector (&parts)[kVectors]) {
  if constexpr (E == kI8) {
    LoadBytes(b, partner_bytes, parts);
  } else if constexpr (E == kBf16) {
    parts[0] = HalfOfWords<0>(LoadWords(b));
    parts[1] = HalfOfWords<1>(LoadWords(b));
  } else {
    parts[0] = Load<E>(Typed<E>(b));
    parts[1] = Load<E>(Typed<E>(b) + kLanes);
  }
}

template <Element E, int kRows, int kVectors>
HWY_INLINE void AddStep(const float* a, const std::byte* b, int64_t partner_bytes,
                        Vector (&sums)[kRows][kVectors]) {
  Vector parts[kVectors];
  LoadStep<E>(b, partner_bytes, parts);
  TILETUNE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vector element = Broadcast(a + r);
    TILETUNE_UNROLL
    for (int v = 0; v < kVectors; ++v) MultiplyAdd<kWidening, E>(element, parts[v], sums[r][v]);
  }
}

template <Element E, int kRows>
void MultiplyStreams(const StreamArgs& arguments) {
  constexpr int kVectors = StreamVectors(E);
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kTileBytes = kWidth * sizeof(Raw<E>);
  StreamArgs args = arguments;
  const float* const a_end = args.a + args.steps * args.rows;
  for (; args.tiles > 0; --args.tiles) {
    Vector sums[kRows][kVectors];
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TILETUNE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = Load<kF32>(args.sums + r * kWidth + v * kLanes);
    }
    const std::byte* b = args.b;
    const float* a = args.a;
    while (true) {
      const uintptr_t ahead = reinterpret_cast<uintptr_t>(b) + args.ahead;
      PrefetchIntoL2(ahead);
      if constexpr (kTileBytes > kLineBytes) PrefetchIntoL2(ahead + kLineBytes);
      if constexpr (E == kI8 && kMultipliesPairs) PrefetchIntoL2(ahead + args.partner_bytes);
      AddStep<E>(a, b, args.partner_bytes, sums);
      a += args.rows;
      if (a == a_end) break;
      b += args.step_bytes;
    }
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TILETUNE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        Store<kF32>(sums[r][v], args.sums + r * kWidth + v * kLanes);
    }
    args.b += kTileBytes;
    args.sums += args.rows * kWidth;
    args.ahead += args.ahead_in_a_tile;
  }
}

// NOLINTEND(modernize-avoid-c-arrays)

// Puts one row of one tile into the order of its columns.
template <Element E>
HWY_INLINE void SortRow(const float* from, float* to) {
  const auto part = [&](int v) HWY_ATTR { return Load<kF32>(from + v * kLanes); };
  if constexpr (E == kI8) {
    hn::StoreInterleaved4(part(0), part(1), part(2), part(3), Floats(), to);
  } else if constexpr (E == kBf16) {
    hn::StoreInterleaved2(part(0), part(1), Floats(), to);
  } else {
    Store<kF32>(part(0), to);
    Store<kF32>(part(1), to + kLanes);
  }
}

template <Element E>
void Collect(const float* sums, int64_t rows, int64_t columns, bool accumulate, float* to,
             int64_t to_stride) {
  constexpr int64_t kWidth = StreamVectors(E) * kLanes;
  for (int64_t row = 0; row < rows; ++row, to += to_stride) {
    for (int64_t column = 0; column < columns; column += kWidth) {
      const float* const from = sums + column * rows + row * kWidth;
      const int64_t count = std::min(kWidth, columns - column);
      if (count == kWidth && !accumulate) {
        SortRow<E>(from, to + column);
        continue;
      }
      std::array<float, kWidth> sorted;
      SortRow<E>(from, sorted.data());
      ForEachVector(count, [&](int64_t i, auto extent) HWY_ATTR {
        Vector value = Load<kF32>(sorted.data() + kWidth - count + i, extent);
        if (accumulate) {
          const Vector old = Load<kF32>(to + column + i, extent);
          value = E == kI8 ? AddAsIntegers(value, old) : hn::Add(value, old);
        }
        Store<kF32>(value, to + column + i, extent);
      });
    }
  }
}

template <Element E, int kRows>
constexpr void AddTile(StreamOps& ops) {
  if constexpr (StreamTileFits(E, kRows, kRegisters))
    ops.kernels[E][kRows - 1] = MultiplyStreams<E, kRows>;
}

template <int... kTiles>
constexpr StreamOps MakeOps(std::integer_sequence<int, kTiles...> /*tiles*/) {
  StreamOps ops = {.pairs_bytes = kMultipliesPairs,
                   .kernels = {},
                   .collect = {Collect<kF32>, Collect<kF16>, Collect<kBf16>, Collect<kI8>}};
  (AddTile<kF32, kTiles + 1>(ops), ...);
  (AddTile<kF16, kTiles + 1>(ops), ...);
  (AddTile<kBf16, kTiles + 1>(ops), ...);
  (AddTile<kI8, kTiles + 1>(ops), ...);
  return ops;
}

constexpr StreamOps kOps = MakeOps(std::make_integer_sequence<int, kMaxTileRows>());

const StreamOps* GetStreamOps() { return &kOps; }

}  // namespace
}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetStreamOps);
const StreamOps& StreamOpsForHost() { return *HWY_DYNAMIC_DISPATCH(GetStreamOps)(); }

}  // namespace tiletune::cpu
#endif
