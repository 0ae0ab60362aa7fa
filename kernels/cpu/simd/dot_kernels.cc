// The dot-product micro-kernels, whose vectors run along K: one for each register tile, element
// type of B and arithmetic.

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/dot_kernels.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include <algorithm>
#include <utility>

#include "hwy/highway.h"
#include "kernels/cpu/simd/arithmetic-inl.h"
#include "kernels/cpu/simd/dot_ops.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would hide the vectors' target attributes.

// The type in which A's panel holds an i8, and to which one of B is widened.
template <Arithmetic A>
using ByteLane = std::conditional_t<A != kWidening, int8_t,
                                    std::conditional_t<kMultipliesPairs, int16_t, int32_t>>;
template <Arithmetic A, Element E>
using Lane = std::conditional_t<E == kI8, ByteLane<A>, float>;

// NOLINTBEGIN(modernize-avoid-c-style-cast): the check takes a template's argument for a cast.
// The elements of K in one vector.
template <Arithmetic A, Element E>
constexpr int64_t kDepth = kLanes * kFloatBytes / sizeof(Lane<A, E>);

// Whether the instruction takes B's bytes unsigned, and so with an offset.
template <Arithmetic A>
constexpr bool kOffsetsB = A == kDotProducts && kByteOffset != 0;
// NOLINTEND(modernize-avoid-c-style-cast)

HWY_INLINE Vector ByteOffsets() {
  return hn::BitCast(Floats(), hn::Set(Words(), kByteOffset * 0x01010101U));
}

template <Arithmetic A, Element E>
HWY_INLINE Vector LoadOfB(const Raw<E>* from) {
  if constexpr (E != kI8) {
    return Load<E>(from);
  } else if constexpr (A == kWidening) {
    const hn::Repartition<ByteLane<A>, Floats> wide;
    const auto bytes = hn::LoadU(hn::Rebind<int8_t, decltype(wide)>(), from);
    return hn::BitCast(Floats(), hn::PromoteTo(wide, bytes));
  } else {
    const Vector bytes = hn::BitCast(Floats(), hn::LoadU(hn::Repartition<int8_t, Floats>(), from));
    return kOffsetsB<A> ? hn::Xor(bytes, ByteOffsets()) : bytes;
  }
}

template <Arithmetic A, Element E, int kRows, int kColumns>
HWY_INLINE void AddDotProducts(const float* a, int64_t a_stride, const Raw<E>* b, int64_t b_stride,
                               Vector (&sums)[kRows][kColumns]) {
  constexpr bool kHoldsA = kRows <= kColumns;
  constexpr int kShort = kHoldsA ? kRows : kColumns;
  Vector held[kShort];
  TILETUNE_UNROLL
  for (int i = 0; i < kShort; ++i) {
    held[i] = kHoldsA ? Load<kF32>(a + i * a_stride) : LoadOfB<A, E>(b + i * b_stride);
  }
  TILETUNE_UNROLL
  for (int j = 0; j < kRows + kColumns - kShort; ++j) {
    Vector passing = kHoldsA ? LoadOfB<A, E>(b + j * b_stride) : Load<kF32>(a + j * a_stride);
    KeepInRegister(passing);
    TILETUNE_UNROLL
    for (int i = 0; i < kShort; ++i) {
      Vector& sum = kHoldsA ? sums[i][j] : sums[j][i];
      if constexpr (E == kI8) {
        MultiplyAdd<A, E>(kHoldsA ? held[i] : passing, kHoldsA ? passing : held[i], sum);
      } else {
        sum = hn::MulAdd(held[i], passing, sum);
      }
    }
  }
}

// Copies the ragged ends of some rows into whole vectors, padded with zeros. Sizes are in bytes.
HWY_NOINLINE void PadEnds(const void* from, int64_t stride, int rows, int64_t count, void* to,
                          int64_t padded) {
  std::memset(to, 0, rows * padded);
  for (int r = 0; r < rows; ++r) {
    std::memcpy(static_cast<std::byte*>(to) + r * padded,
                static_cast<const std::byte*>(from) + r * stride, count);
  }
}

HWY_INLINE uint32_t SumOfWords(Vector sums) {
  return hn::GetLane(hn::SumOfLanes(Words(), hn::BitCast(Words(), sums)));
}

// What the offset of B's bytes adds to every sum of a row of A, which has `words` words and an end.
template <Arithmetic A>
HWY_NOINLINE uint32_t Excess(const float* a, int64_t words, const float* end) {
  Vector sum = hn::Zero(Floats());
  for (int64_t i = 0; i < words; i += kLanes)
    MultiplyAdd<A, kI8>(Load<kF32>(a + i), ByteOffsets(), sum);
  if (end != nullptr) MultiplyAdd<A, kI8>(Load<kF32>(end), ByteOffsets(), sum);
  return SumOfWords(sum);
}

template <Element E>
HWY_INLINE void WriteElement(Vector sums, uint32_t excess, bool accumulate, float* c) {
  if constexpr (E == kI8) {
    uint32_t total = 0;
    if (accumulate) std::memcpy(&total, c, sizeof(total));
    total += SumOfWords(sums) - excess;
    std::memcpy(c, &total, sizeof(total));
  } else {
    *c = accumulate ? *c + SumOfLanes(sums) : SumOfLanes(sums);
  }
}

// Adds the first `depth` elements of K, which are whole vectors, to the sums.
template <Arithmetic A, Element E, int kRows, int kColumns>
HWY_INLINE void AddVectors(const TileArgs& args, const Raw<E>* b, int64_t depth,
                           Vector (&sums)[kRows][kColumns]) {
  // B is prefetched 1 KiB ahead. A longer distance hides more latency, but holds more of L1.
  constexpr int64_t kAhead = 1024 / sizeof(Raw<E>);
  const int64_t a_stride = args.a_stride;
  const int64_t b_stride = args.b_stride;
  const bool b_is_far = args.b_is_far;
  const float* a = args.a;
  for (int64_t k = 0; k < depth;) {
    for (const int64_t end = args.Fetch(k, depth); k < end; k += kDepth<A, E>, a += kLanes) {
      if (b_is_far && k * sizeof(Raw<E>) % kLineBytes == 0) {
        TILETUNE_UNROLL
        for (int j = 0; j < kColumns; ++j) __builtin_prefetch(b + j * b_stride + k + kAhead);
      }
      AddDotProducts<A, E>(a, a_stride, b + k, b_stride, sums);
    }
  }
}

template <Arithmetic A, Element E, int kRows, int kColumns>
void DotProductTiles(const TileArgs& args) {
  constexpr int64_t kStep = kDepth<A, E>;
  constexpr int64_t kBytesOfB = sizeof(Raw<E>);
  const int64_t ragged = args.k % kStep;
  const int64_t whole = args.k - ragged;
  const int64_t words = whole / kStep * kLanes;
  float a_ends[kRows * kLanes];
  Raw<E> b_ends[kColumns * kStep];
  if (ragged > 0) {
    PadEnds(args.a + words, args.a_stride * kFloatBytes, kRows, ragged * sizeof(Lane<A, E>), a_ends,
            kLanes * kFloatBytes);
  }
  uint32_t excess[kRows] = {};  // NOLINT(misc-const-correctness): only some instances change it.
  if constexpr (kOffsetsB<A>) {
    for (int r = 0; r < kRows; ++r) {
      excess[r] =
          Excess<A>(args.a + r * args.a_stride, words, ragged > 0 ? a_ends + r * kLanes : nullptr);
    }
  }

  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    const Raw<E>* b = Typed<E>(args.b) + tile * args.b_tile_stride;
    if (ragged > 0) {
      PadEnds(b + whole, args.b_stride * kBytesOfB, kColumns, ragged * kBytesOfB, b_ends,
              kStep * kBytesOfB);
    }
    Vector sums[kRows][kColumns];
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TILETUNE_UNROLL
      for (int j = 0; j < kColumns; ++j) sums[r][j] = hn::Zero(Floats());
    }
    if (ragged > 0) AddDotProducts<A, E>(a_ends, kLanes, b_ends, kStep, sums);
    AddVectors<A, E>(args, b, whole, sums);
    float* c = args.c + tile * (args.c_column_stride == 1 ? kColumns : 1);
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r, c += args.c_stride) {
      TILETUNE_UNROLL
      for (int j = 0; j < kColumns; ++j)
        WriteElement<E>(sums[r][j], excess[r], args.accumulate, c + j * args.c_column_stride);
    }
  }
}

// NOLINTEND(modernize-avoid-c-arrays)

template <Arithmetic A>
void LoadBytes(const Region& from, bool transposed, float* to, int64_t to_stride) {
  const int64_t rows = transposed ? from.columns : from.rows;
  const int64_t depth = transposed ? from.rows : from.columns;
  const int64_t k_step = transposed ? from.stride : 1;
  for (int64_t row = 0; row < rows; ++row) {
    const int8_t* const bytes = Typed<kI8>(from.data) + row * (transposed ? 1 : from.stride);
    auto* const lanes = reinterpret_cast<std::byte*>(to + row * to_stride);
    for (int64_t k = 0; k < depth; ++k) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): the bytes are numbers.
      const ByteLane<A> lane = bytes[k * k_step];
      std::memcpy(lanes + k * sizeof(lane), &lane, sizeof(lane));
    }
  }
}

template <Arithmetic A, Element E, int kRows, int kColumns>
constexpr void AddTile(DotOps& ops) {
  if constexpr (DotFits(kRows, kColumns, kRegisters))
    ops.kernels[E][kColumns - 1][kRows - 1] = DotProductTiles<A, E, kRows, kColumns>;
}

template <Arithmetic A, Element E, int... kTiles>
constexpr void AddTiles(DotOps& ops, std::integer_sequence<int, kTiles...> /*tiles*/) {
  (AddTile<A, E, kTiles % kMaxDotRows + 1, kTiles / kMaxDotRows + 1>(ops), ...);
}

template <Arithmetic kOfBytes>
constexpr DotOps MakeOps() {
  constexpr auto kTiles = std::make_integer_sequence<int, kMaxDotRows * kMaxDotColumns>();
  DotOps ops = {.kernels = {}, .load_bytes = LoadBytes<kOfBytes>};
  AddTiles<kWidening, kF32>(ops, kTiles);
  AddTiles<kWidening, kF16>(ops, kTiles);
  AddTiles<kWidening, kBf16>(ops, kTiles);
  AddTiles<kOfBytes, kI8>(ops, kTiles);
  return ops;
}

constexpr Arithmetic kBestOfBytes = HasArithmetic(kDotProducts, kI8) ? kDotProducts : kWidening;
constexpr DotOps kWideningOps = MakeOps<kWidening>();
constexpr DotOps kBestOps = MakeOps<kBestOfBytes>();

const DotOps* GetDotOps(bool has_byte_dots) { return has_byte_dots ? &kBestOps : &kWideningOps; }

}  // namespace
}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetDotOps);
const DotOps& DotOpsForHost(bool has_byte_dots) {
  return *HWY_DYNAMIC_DISPATCH(GetDotOps)(has_byte_dots);
}

}  // namespace tiletune::cpu
#endif
