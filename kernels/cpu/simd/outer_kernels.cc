// The outer-product micro-kernels: one for each register tile and element type of B.

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/outer_kernels.cc"
#include "hwy/foreach_target.h"
// clang-format on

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
      const int64_t end = args.Fetch(k, depth);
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

// NOLINTEND(modernize-avoid-c-arrays)

template <Element E, int kRows, int kWidth>
constexpr void AddTile(TileKernels& ops) {
  if constexpr (TileFits(kRows, kWidth, kRegisters)) {
    ops[E][kWidth - 1][kRows - 1] = OuterProductTiles<E, kRows, kWidth>;
  }
}

template <int... kTiles>
constexpr TileKernels MakeOps(std::integer_sequence<int, kTiles...> /*tiles*/) {
  TileKernels ops{};
  (AddTile<kF32, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(ops), ...);
  (AddTile<kF16, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(ops), ...);
  (AddTile<kBf16, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(ops), ...);
  (AddTile<kI8, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(ops), ...);
  return ops;
}

constexpr TileKernels kOps =
    MakeOps(std::make_integer_sequence<int, kMaxTileRows * kMaxTileWidth>());

const TileKernels* GetOuterProducts() { return &kOps; }

}  // namespace

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetOuterProducts);
const TileKernels& OuterProductsForHost() { return *HWY_DYNAMIC_DISPATCH(GetOuterProducts)(); }

}  // namespace tiletune::cpu
#endif
