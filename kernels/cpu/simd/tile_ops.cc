// The matmul's micro-kernels: one for each register tile and element type of B.

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/tile_ops.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include <algorithm>
#include <utility>

#include "hwy/highway.h"
#include "kernels/cpu/simd/lanes-inl.h"
#include "kernels/cpu/simd/ops.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would hide the vectors' target attributes.

template <Element E, int kRows, int kVectors>
HWY_INLINE void AddOuterProduct(const float* const (&a)[kRows], int64_t k, const Raw<E>* b,
                                Vector (&sums)[kRows][kVectors]) {
  Vector b_row[kVectors];
  TILETUNE_UNROLL
  for (int v = 0; v < kVectors; ++v) b_row[v] = Load<E>(b + v * kLanes);
  TILETUNE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vector a_element = hn::Set(Floats(), a[r][k]);
    TILETUNE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(a_element, b_row[v], sums[r][v]);
  }
}

template <int kRows, int kVectors, class Combine>
HWY_INLINE void WriteTile(const Vector (&sums)[kRows][kVectors], float* c, int64_t c_stride,
                          Combine combine) {
  TILETUNE_UNROLL
  for (int r = 0; r < kRows; ++r, c += c_stride) {
    TILETUNE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Store<kF32>(combine(sums[r][v], c + v * kLanes), c + v * kLanes);
    }
  }
}

// Issues one burst of prefetches, and returns the position along K at which the next burst is due.
HWY_INLINE int64_t FetchAndPace(const TileArgs& args, int64_t k, int64_t depth) {
  if (args.lookahead == nullptr) return depth;
  args.lookahead->Fetch(args.lines_in_a_fetch);
  return std::min(depth, k + args.k_between_fetches);
}

template <Element E, int kRows, int kVectors>
void OuterProductTiles(const TileArgs& args) {
  const int64_t depth = args.k;
  const int64_t b_stride = args.b_stride;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    float* const c = args.c + tile * kVectors * kLanes;
    Vector sums[kRows][kVectors];
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TILETUNE_UNROLL
      for (int i = 0; i < kVectors * kLanes; i += kLineFloats)
        __builtin_prefetch(c + r * args.c_stride + i, 1);
      TILETUNE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(Floats());
    }
    const Raw<E>* b = Typed<E>(args.b) + tile * args.b_tile_stride;
    const float* a[kRows];
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r) a[r] = args.a + r * args.a_stride;
    for (int64_t k = 0; k < depth;) {
      const int64_t end = FetchAndPace(args, k, depth);
      // Unrolling K pays only for large f32 tiles, and unrolling every tile would double the build
      // time. A pragma does the unrolling, since unrolling by hand makes GCC spill accumulators.
      if constexpr (E == kF32 && kHasFma && kRows * kVectors >= 8) {
#pragma GCC unroll 4
        for (int64_t i = k; i != end; ++i, b += b_stride) AddOuterProduct<E>(a, i, b, sums);
      } else {
        for (int64_t i = k; i != end; ++i, b += b_stride) AddOuterProduct<E>(a, i, b, sums);
      }
      k = end;
    }

    if (E != kF16 && E != kBf16 && args.integer) {
      const Vector keep = hn::BitCast(Floats(), hn::Set(Ints(), args.accumulate ? -1 : 0));
      WriteTile(sums, c, args.c_stride, [keep](Vector sum, const float* old) HWY_ATTR {
        return AddAsIntegers(hn::And(keep, Load<kF32>(old)),
                             hn::BitCast(Floats(), hn::ConvertTo(Ints(), sum)));
      });
    } else if (args.accumulate) {
      WriteTile(sums, c, args.c_stride, [](Vector sum, const float* old) HWY_ATTR {
        return hn::Add(sum, Load<kF32>(old));
      });
    } else {
      WriteTile(sums, c, args.c_stride,
                [](Vector sum, const float* /*old*/) HWY_ATTR { return sum; });
    }
  }
}

template <Element E, int kRows, int kColumns>
HWY_INLINE void AddDotProducts(const float* a, int64_t a_stride, const Raw<E>* b, int64_t b_stride,
                               Vector (&sums)[kRows][kColumns]) {
  constexpr bool kHoldsA = kRows <= kColumns;
  constexpr int kShort = kHoldsA ? kRows : kColumns;
  Vector held[kShort];
  TILETUNE_UNROLL
  for (int i = 0; i < kShort; ++i) {
    held[i] = kHoldsA ? Load<kF32>(a + i * a_stride) : Load<E>(b + i * b_stride);
  }
  TILETUNE_UNROLL
  for (int j = 0; j < kRows + kColumns - kShort; ++j) {
    Vector passing = kHoldsA ? Load<E>(b + j * b_stride) : Load<kF32>(a + j * a_stride);
    KeepInRegister(passing);
    TILETUNE_UNROLL
    for (int i = 0; i < kShort; ++i) {
      Vector& sum = kHoldsA ? sums[i][j] : sums[j][i];
      sum = hn::MulAdd(held[i], passing, sum);
    }
  }
}

// Copies the ragged ends of some rows into whole vectors, padded with zeros.
template <Element E>
HWY_NOINLINE void PadEnds(const Raw<E>* from, int64_t stride, int rows, int64_t count, float* to) {
  for (int r = 0; r < rows; ++r)
    Store<kF32>(Load<E>(from + r * stride, Part{count}), to + r * kLanes);
}

template <Element E>
HWY_INLINE void WriteElement(float sum, bool accumulate, float* c) {
  if constexpr (E == kI8) {
    uint32_t total = 0;
    if (accumulate) std::memcpy(&total, c, sizeof(total));
    total += static_cast<int32_t>(sum);
    std::memcpy(c, &total, sizeof(total));
  } else {
    *c = accumulate ? *c + sum : sum;
  }
}

template <Element E, int kRows, int kColumns>
void DotProductTiles(const TileArgs& args) {
  const int64_t a_stride = args.a_stride;
  const int64_t b_stride = args.b_stride;
  // B is prefetched 1 KiB ahead. A longer distance hides more latency, but holds more of L1.
  constexpr int64_t kAhead = 1024 / sizeof(Raw<E>);
  const bool b_is_far = args.b_is_far;
  const int64_t ragged = args.k % kLanes;
  const int64_t whole = args.k - ragged;
  float a_ends[kRows * kLanes];
  float b_ends[kColumns * kLanes];
  if (ragged > 0) PadEnds<kF32>(args.a + whole, a_stride, kRows, ragged, a_ends);

  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    const Raw<E>* b = Typed<E>(args.b) + tile * args.b_tile_stride;
    if (ragged > 0) PadEnds<E>(b + whole, b_stride, kColumns, ragged, b_ends);
    Vector sums[kRows][kColumns];
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TILETUNE_UNROLL
      for (int j = 0; j < kColumns; ++j) sums[r][j] = hn::Zero(Floats());
    }
    if (ragged > 0) AddDotProducts<kF32>(a_ends, kLanes, b_ends, kLanes, sums);
    for (int64_t k = 0; k < whole;) {
      for (const int64_t end = FetchAndPace(args, k, whole); k < end; k += kLanes) {
        if (b_is_far && k * sizeof(Raw<E>) % kLineBytes == 0) {
          TILETUNE_UNROLL
          for (int j = 0; j < kColumns; ++j) __builtin_prefetch(b + j * b_stride + k + kAhead);
        }
        AddDotProducts<E>(args.a + k, a_stride, b + k, b_stride, sums);
      }
    }
    float* c = args.c + tile * (args.c_column_stride == 1 ? kColumns : 1);
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r, c += args.c_stride) {
      TILETUNE_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        WriteElement<E>(SumOfLanes(sums[r][j]), args.accumulate, c + j * args.c_column_stride);
      }
    }
  }
}

// NOLINTEND(modernize-avoid-c-arrays)

template <Element E, int kRows, int kWidth>
constexpr void AddTile(TileOps& ops) {
  if constexpr (kWidth <= kMaxTileWidth && TileFits(kRows, kWidth, kRegisters)) {
    ops.outer_product[E][kWidth - 1][kRows - 1] = OuterProductTiles<E, kRows, kWidth>;
  }
  if constexpr (kRows <= kMaxDotRows && DotFits(kRows, kWidth, kRegisters)) {
    ops.dot_product[E][kWidth - 1][kRows - 1] = DotProductTiles<E, kRows, kWidth>;
  }
}

template <int... kTiles>
constexpr TileOps MakeOps(std::integer_sequence<int, kTiles...> /*tiles*/) {
  TileOps ops{};
  (AddTile<kF32, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(ops), ...);
  (AddTile<kF16, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(ops), ...);
  (AddTile<kBf16, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(ops), ...);
  (AddTile<kI8, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(ops), ...);
  return ops;
}

constexpr TileOps kOps = MakeOps(std::make_integer_sequence<int, kMaxTileRows * kMaxDotColumns>());

const TileOps* GetTileOps() { return &kOps; }

}  // namespace

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetTileOps);
const TileOps& TileOpsForHost() { return *HWY_DYNAMIC_DISPATCH(GetTileOps)(); }

}  // namespace tiletune::cpu
#endif
