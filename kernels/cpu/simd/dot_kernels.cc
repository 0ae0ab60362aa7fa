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
// A vector of bf16 is widened within its words, into the even and the odd elements of K. A's panel
// has its elements in that order too.
template <Element E>
constexpr int kParts = E == kBf16 ? 2 : 1;

// The elements of K in one step.
template <Arithmetic A, Element E>
constexpr int64_t kDepth = kParts<E> * kLanes * kFloatBytes / sizeof(Lane<A, E>);

// Whether the instruction takes B's bytes unsigned, and so with an offset.
template <Arithmetic A>
constexpr bool kOffsetsB = A == kDotProducts && kByteOffset != 0;
// NOLINTEND(modernize-avoid-c-style-cast)

HWY_INLINE Vector ByteOffsets() {
  return hn::BitCast(Floats(), hn::Set(Words(), kByteOffset * 0x01010101U));
}

template <Arithmetic A, Element E, int kPart>
HWY_INLINE Vector LoadOfB(const Raw<E>* from) {
  if constexpr (E == kBf16) {
    return HalfOfWords<kPart>(LoadWords(from));
  } else if constexpr (E != kI8) {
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

template <Arithmetic A, Element E, int kPart = 0, int kRows, int kColumns>
HWY_INLINE void AddDotProducts(const float* a, int64_t a_stride, const Raw<E>* b, int64_t b_stride,
                               Vector (&sums)[kRows][kColumns]) {
  constexpr bool kHoldsA = kRows <= kColumns;
  constexpr int kShort = kHoldsA ? kRows : kColumns;
  Vector held[kShort];
  TILETUNE_UNROLL
  for (int i = 0; i < kShort; ++i) {
    held[i] = kHoldsA ? LoadWords(a + i * a_stride) : LoadOfB<A, E, kPart>(b + i * b_stride);
  }
  TILETUNE_UNROLL
  for (int j = 0; j < kRows + kColumns - kShort; ++j) {
    // NOLINTNEXTLINE(misc-const-correctness): only some instances change it.
    Vector passing = kHoldsA ? LoadOfB<A, E, kPart>(b + j * b_stride) : LoadWords(a + j * a_stride);
    // Assembly takes its operands in registers anyway, and pinning them too would cost a spill.
    if constexpr (!IsInAssembly(A, E)) KeepInRegister(passing);
    TILETUNE_UNROLL
    for (int i = 0; i < kShort; ++i) {
      MultiplyAdd<A, E>(kHoldsA ? held[i] : passing, kHoldsA ? passing : held[i],
                        kHoldsA ? sums[i][j] : sums[j][i]);
    }
  }
  if constexpr (kPart + 1 < kParts<E>) {
    // The barrier keeps GCC from holding B's words for the next part, in registers that it lacks.
    asm("" ::: "memory");
    AddDotProducts<A, E, kPart + 1>(a + kLanes, a_stride, b, b_stride, sums);
  }
}

// The ragged ends of some rows, each padded with zeros to a whole step of `kBytes`.
template <int kRows, int64_t kBytes>
class Ends {
 public:
  static constexpr int64_t kStride = 2 * kBytes;

  // The rows have `length` bytes each.
  explicit Ends(int64_t length) : length_(length) {}

  // For rows of less than a step.
  void CopyAll(const void* rows, int64_t stride) {
    std::memset(bytes_, 0, sizeof(bytes_));
    for (int r = 0; r < kRows; ++r)
      std::memcpy(bytes_ + r * kStride + kBytes - length_,
                  static_cast<const std::byte*>(rows) + r * stride, length_);
  }

  // For longer rows, whose last bytes are read as a whole step, which needs no call.
  HWY_INLINE void CopyLast(const void* rows, int64_t stride) {
    for (int r = 0; r < kRows; ++r) {
      const std::byte* const last =
          static_cast<const std::byte*>(rows) + r * stride + length_ - kBytes;
      if constexpr (kBytes == kLanes * kFloatBytes) {
        Store<kF32>(LoadWords(last), Typed<kF32>(bytes_ + r * kStride));
        Store<kF32>(hn::Zero(Floats()), Typed<kF32>(bytes_ + r * kStride + kBytes));
      } else {
        std::memcpy(bytes_ + r * kStride, last, kBytes);
        std::memset(bytes_ + r * kStride + kBytes, 0, kBytes);
      }
    }
  }

  template <Element E>
  HWY_INLINE const Raw<E>* First() const {
    return Typed<E>(bytes_ + kBytes - length_ % kBytes);
  }

 private:
  alignas(kLineBytes) std::byte bytes_[kRows * kStride];
  int64_t length_;
};

HWY_INLINE uint32_t SumOfWords(Vector sums) {
  return hn::GetLane(hn::SumOfLanes(Words(), hn::BitCast(Words(), sums)));
}

// What the offset of B's bytes adds to every sum of a row of A, which has `words` words and an end.
template <Arithmetic A>
HWY_NOINLINE uint32_t Excess(const float* a, int64_t words, const float* end) {
  Vector sum = hn::Zero(Floats());
  for (int64_t i = 0; i < words; i += kLanes)
    MultiplyAdd<A, kI8>(Load<kF32>(a + i), ByteOffsets(), sum);
  if (end != nullptr) MultiplyAdd<A, kI8>(LoadWords(end), ByteOffsets(), sum);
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
  const int64_t a_stride = args.a_stride;
  const int64_t b_stride = args.b_stride;
  const int64_t ahead_in_a_line = args.ahead_in_a_line;
  const bool prefetches = args.ahead != 0;
  uintptr_t ahead = reinterpret_cast<uintptr_t>(b) + args.ahead;
  const float* a = args.a;
  for (int64_t k = 0; k < depth;) {
    for (const int64_t end = args.Fetch(k, depth); k < end;
         k += kDepth<A, E>, a += kParts<E> * kLanes) {
      if (prefetches && k * sizeof(Raw<E>) % kLineBytes == 0) {
        TILETUNE_UNROLL
        for (int j = 0; j < kColumns; ++j) PrefetchIntoL2(ahead + j * b_stride * sizeof(Raw<E>));
        ahead += ahead_in_a_line;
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
  const int64_t words = whole / kStep * kParts<E> * kLanes;
  // A panel of bf16 has its ends padded already.
  Ends<kRows, kLanes * kFloatBytes> a_ends(args.k * sizeof(Lane<A, E>));
  const float* const a_end = E == kBf16 ? args.a + words : a_ends.template First<kF32>();
  const int64_t a_end_stride = E == kBf16 ? args.a_stride : 2 * kLanes;
  if (E != kBf16 && whole == 0) a_ends.CopyAll(args.a, args.a_stride * kFloatBytes);
  if (E != kBf16 && whole > 0 && ragged > 0) a_ends.CopyLast(args.a, args.a_stride * kFloatBytes);
  Ends<kColumns, kStep * kBytesOfB> b_ends(args.k * kBytesOfB);
  uint32_t excess[kRows] = {};  // NOLINT(misc-const-correctness): only some instances change it.
  if constexpr (kOffsetsB<A>) {
    for (int r = 0; r < kRows; ++r) {
      excess[r] = Excess<A>(args.a + r * args.a_stride, words,
                            ragged > 0 ? a_end + r * a_end_stride : nullptr);
    }
  }

  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    const Raw<E>* b = Typed<E>(args.b) + tile * args.b_tile_stride;
    if (whole == 0) b_ends.CopyAll(b, args.b_stride * kBytesOfB);
    Vector sums[kRows][kColumns];
    TILETUNE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TILETUNE_UNROLL
      for (int j = 0; j < kColumns; ++j) sums[r][j] = hn::Zero(Floats());
    }
    AddVectors<A, E>(args, b, whole, sums);
    if (ragged > 0) {
      if (whole > 0) b_ends.CopyLast(b, args.b_stride * kBytesOfB);
      AddDotProducts<A, E>(a_end, a_end_stride, b_ends.template First<E>(), 2 * kStep, sums);
    }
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

void LoadHalves(const Region& from, bool transposed, float* to, int64_t to_stride) {
  constexpr int64_t kStep = 2 * kLanes;
  const int64_t rows = transposed ? from.columns : from.rows;
  const int64_t depth = transposed ? from.rows : from.columns;
  for (int64_t row = 0; row < rows; ++row, to += to_stride) {
    const uint16_t* const values = Typed<kBf16>(from.data) + row * (transposed ? 1 : from.stride);
    for (int64_t k = 0; k < depth; k += kStep) {
      std::array<uint16_t, kStep> gathered{};
      const bool is_whole = !transposed && k + kStep <= depth;
      for (int64_t i = 0; !is_whole && i < std::min(kStep, depth - k); ++i)
        gathered[i] = values[(k + i) * (transposed ? from.stride : 1)];
      const Vector words = LoadWords(is_whole ? values + k : gathered.data());
      Store<kF32>(HalfOfWords<0>(words), to + k);
      Store<kF32>(HalfOfWords<1>(words), to + k + kLanes);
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
  DotOps ops = {.kernels = {}, .load_rows = {nullptr, nullptr, LoadHalves, LoadBytes<kOfBytes>}};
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
