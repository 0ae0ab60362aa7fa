// The strip micro-kernels: one for each arithmetic, element type and register tile.

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/strip_kernels.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include <algorithm>
#include <utility>

#include "hwy/highway.h"
#include "kernels/cpu/simd/arithmetic-inl.h"
#include "kernels/cpu/simd/strip_ops.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would hide the vectors' target attributes.

#undef TILETUNE_UNROLL_VECTORS
#define TILETUNE_UNROLL_VECTORS _Pragma("GCC unroll 16")

constexpr int kVectorsInStrip = kStripColumns / kLanes;

template <Arithmetic A, Element E, int kPart>
HWY_INLINE Vector LoadOfTile(const std::byte* b, int64_t strip_bytes, int vector) {
  Vector part = LoadPart<A, E, kPart>(b + vector / kVectorsInStrip * strip_bytes,
                                      vector % kVectorsInStrip * kLanes);
  KeepInRegister(part);
  return part;
}

// Adds one step to the sums. The tile's shorter side is held in registers while the longer passes.
template <Arithmetic A, Element E, int kPart = 0, int kRows, int kVectors>
HWY_INLINE void AddStep(const float* a, int64_t a_stride, const std::byte* b, int64_t strip_bytes,
                        Vector (&sums)[kRows][kVectors]) {
  constexpr bool kHoldsA = kRows < kVectors;
  constexpr int kShort = kHoldsA ? kRows : kVectors;
  Vector held[kShort];
  TILETUNE_UNROLL
  for (int i = 0; i < kShort; ++i) {
    held[i] =
        kHoldsA ? Broadcast(a + i * a_stride + kPart) : LoadOfTile<A, E, kPart>(b, strip_bytes, i);
  }
  TILETUNE_UNROLL_VECTORS
  for (int j = 0; j < kRows + kVectors - kShort; ++j) {
    const Vector passing =
        kHoldsA ? LoadOfTile<A, E, kPart>(b, strip_bytes, j) : Broadcast(a + j * a_stride + kPart);
    TILETUNE_UNROLL
    for (int i = 0; i < kShort; ++i) {
      MultiplyAdd<A, E>(kHoldsA ? held[i] : passing, kHoldsA ? passing : held[i],
                        kHoldsA ? sums[i][j] : sums[j][i]);
    }
  }
  if constexpr (kPart + 1 < PartsOf(A, E)) {
    // The barrier keeps GCC from holding B's words for the next part, in registers that it lacks.
    asm("" ::: "memory");
    AddStep<A, E, kPart + 1>(a, a_stride, b, strip_bytes, sums);
  }
}

#if TILETUNE_NEON
// Adds two steps to the sums. sums[r][v] and sums[r + 1][v] hold two rows by the first and by the
// last two columns of a vector.
template <Element E, int kRows, int kHeldRows, int kVectors>
HWY_INLINE void AddMatrixSteps(const float* a, int64_t a_stride, const std::byte* b,
                               int64_t strip_bytes, Vector (&sums)[kHeldRows][kVectors]) {
  const Floats d;
  const hn::Half<Floats> half;
  Vector pairs[kHeldRows / 2];
  TILETUNE_UNROLL
  for (int r = 0; r < kHeldRows; r += 2) {
    pairs[r / 2] = hn::Combine(d, hn::LoadU(half, a + std::min(r + 1, kRows - 1) * a_stride),
                               hn::LoadU(half, a + r * a_stride));
  }
  TILETUNE_UNROLL_VECTORS
  for (int v = 0; v < kVectors; ++v) {
    const Vector first = LoadOfTile<kMatrixProducts, E, 0>(b, strip_bytes, v);
    const Vector second = LoadOfTile<kMatrixProducts, E, 0>(b + StepBytes(E), strip_bytes, v);
    const Vector left = hn::InterleaveLower(d, first, second);
    const Vector right = hn::InterleaveUpper(d, first, second);
    TILETUNE_UNROLL
    for (int r = 0; r < kHeldRows; r += 2) {
      MultiplyAdd<kMatrixProducts, E>(pairs[r / 2], left, sums[r][v]);
      MultiplyAdd<kMatrixProducts, E>(pairs[r / 2], right, sums[r + 1][v]);
    }
  }
}
#endif

#if TILETUNE_AVX
// Adds two steps of bounded rows to the sums.
template <int kRows, int kVectors>
HWY_INLINE void AddBoundedSteps(const float* a, int64_t a_stride, const std::byte* b,
                                int64_t strip_bytes, Vector (&sums)[kRows][kVectors]) {
  Vector first[kVectors];
  Vector second[kVectors];
  TILETUNE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    first[v] = LoadOfTile<kBoundedProducts, kI8, 0>(b, strip_bytes, v);
    second[v] = LoadOfTile<kBoundedProducts, kI8, 0>(b + StepBytes(kI8), strip_bytes, v);
  }
  TILETUNE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vector a0 = Broadcast(a + r * a_stride);
    const Vector a1 = Broadcast(a + r * a_stride + 1);
    TILETUNE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[r][v].raw =
          AddBoundedProducts(a0.raw, first[v].raw, a1.raw, second[v].raw, sums[r][v].raw);
  }
}
#endif

constexpr int StepsAtOnce(Arithmetic arithmetic) {
  return arithmetic == kMatrixProducts || arithmetic == kBoundedProducts ? 2 : 1;
}

template <Arithmetic A, Element E, int kRows, int kHeldRows, int kVectors>
HWY_INLINE void Advance(const float* a, int64_t a_stride, const std::byte* b, int64_t strip_bytes,
                        Vector (&sums)[kHeldRows][kVectors]) {
#if TILETUNE_NEON
  if constexpr (A == kMatrixProducts) AddMatrixSteps<E, kRows>(a, a_stride, b, strip_bytes, sums);
#elif TILETUNE_AVX
  if constexpr (A == kBoundedProducts) AddBoundedSteps(a, a_stride, b, strip_bytes, sums);
#endif
  if constexpr (StepsAtOnce(A) == 1) AddStep<A, E>(a, a_stride, b, strip_bytes, sums);
}

template <Arithmetic A, int kHeldRows, int kVectors>
HWY_INLINE Vector SumsOfRow(const Vector (&sums)[kHeldRows][kVectors], int r, int v) {
#if TILETUNE_NEON
  if constexpr (A == kMatrixProducts) {
    return r % 2 == 0 ? hn::ConcatLowerLower(Floats(), sums[r + 1][v], sums[r][v])
                      : hn::ConcatUpperUpper(Floats(), sums[r][v], sums[r - 1][v]);
  }
#endif
  return sums[r][v];
}

template <Arithmetic A, Element E, int kRows, bool kAccumulates, int kHeldRows, int kVectors>
HWY_INLINE void WriteTile(const Vector (&sums)[kHeldRows][kVectors], const int32_t* row_starts,
                          float* c, int64_t c_stride) {
  TILETUNE_UNROLL
  for (int r = 0; r < kRows; ++r, c += c_stride) {
    TILETUNE_UNROLL_VECTORS
    for (int v = 0; v < kVectors; ++v) {
      // NOLINTNEXTLINE(misc-const-correctness): only some instances change it.
      Vector sum = SumsOfRow<A>(sums, r, v);
      if constexpr (E == kI8 && kByteOffset != 0)
        sum = AddAsIntegers(sum, Broadcast(row_starts + r));
      if constexpr (kAccumulates) {
        const Vector old = Load<kF32>(c + v * kLanes);
        sum = E == kI8 ? AddAsIntegers(sum, old) : hn::Add(sum, old);
      }
      Store<kF32>(sum, c + v * kLanes);
    }
  }
}

// Where a register tile has got to.
struct Cursor {
  const float* a;
  const std::byte* b;
  uintptr_t ahead;
};

template <int kStrips>
HWY_INLINE void Prefetch(uintptr_t address, int64_t strip_bytes) {
  TILETUNE_UNROLL
  for (int s = 0; s < kStrips; ++s) PrefetchIntoL2(address + s * strip_bytes);
}

// Adds a positive multiple of `kSteps` steps to the sums.
template <Arithmetic A, Element E, int kRows, int kSteps, int kHeldRows, int kVectors>
HWY_INLINE void AddSteps(const StripArgs& args, int64_t steps, Cursor& at,
                         Vector (&sums)[kHeldRows][kVectors]) {
  constexpr int kStrips = kVectors / kVectorsInStrip;
  constexpr int kAtOnce = StepsAtOnce(A);
  constexpr int64_t kParts = PartsOf(A, E);
  const int64_t a_stride = args.a_stride;
  const int64_t strip_bytes = args.strip_bytes;
  const int64_t ahead_step = kSteps * args.ahead_in_a_step;
  const std::byte* const end = at.b + steps * StepBytes(E);
  do {
    // Hiding the pointers keeps GCC from giving each address a register of its own.
    asm("" : "+r"(at.a), "+r"(at.b));
    Prefetch<kStrips>(at.ahead, strip_bytes);
    if (kSteps > 1 && ahead_step > kLineBytes) {
      TILETUNE_UNROLL
      for (int i = 1; i < kSteps; ++i) Prefetch<kStrips>(at.ahead + i * kLineBytes, strip_bytes);
    }
    TILETUNE_UNROLL
    for (int i = 0; i < kSteps; i += kAtOnce)
      Advance<A, E, kRows>(at.a + i * kParts, a_stride, at.b + i * StepBytes(E), strip_bytes, sums);
    at = {.a = at.a + kSteps * kParts,
          .b = at.b + kSteps * StepBytes(E),
          .ahead = at.ahead + ahead_step};
  } while (at.b != end);
}

template <Arithmetic A, Element E, int kRows, int kStrips>
void MultiplyStrips(const StripArgs& args) {
  constexpr int kVectors = kStrips * kVectorsInStrip;
  constexpr int kHeldRows = A == kMatrixProducts ? RoundUp(kRows, 2) : kRows;
  // A step of AVX2 is so short that the loop's own instructions count, so its tall tiles are
  // unrolled. Steps of bf16 and i8 come in even numbers.
  constexpr bool kUnrolls = HWY_TARGET == HWY_AVX2 && kRows >= 3;
  constexpr int kSteps = StepsAtOnce(A) == 2 ? 2 : !kUnrolls ? 1 : StepDepth(E) > 1 ? 2 : 4;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    float* const c = args.c + tile * kRows * args.c_stride;
    Vector sums[kHeldRows][kVectors];
    TILETUNE_UNROLL
    for (int r = 0; r < kHeldRows; ++r) {
      TILETUNE_UNROLL
      for (int s = 0; s < kStrips; ++s)
        __builtin_prefetch(c + r * args.c_stride + s * kStripColumns, 1);
      TILETUNE_UNROLL_VECTORS
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(Floats());
    }
    Cursor at = {.a = args.a + tile * kRows * args.a_stride,
                 .b = args.b,
                 .ahead = args.ahead + tile * args.ahead_in_a_tile};
    int64_t left = args.steps;
    while (left >= kSteps) {
      int64_t run = RoundDown(left, kSteps);
      if (args.lookahead != nullptr) {
        args.lookahead->Fetch(args.lines_in_a_fetch);
        run = std::min(run, args.steps_between_fetches);
      }
      AddSteps<A, E, kRows, kSteps>(args, run, at, sums);
      left -= run;
    }
    if constexpr (kSteps > 2) {
      if (left > 0) AddSteps<A, E, kRows, 1>(args, left, at, sums);
    }

    const int32_t* row_starts = E == kI8 ? args.row_starts + tile * kRows : nullptr;
    if (args.accumulate) {
      WriteTile<A, E, kRows, true>(sums, row_starts, c, args.c_stride);
    } else {
      WriteTile<A, E, kRows, false>(sums, row_starts, c, args.c_stride);
    }
  }
}

// NOLINTEND(modernize-avoid-c-arrays)

template <Arithmetic A, Element E, int kRows, int kStrips>
constexpr void AddTile(StripKernels& kernels) {
  if constexpr (HasArithmetic(A, E) && StripTileFits(A, kRows, kStrips, kLanes, kRegisters)) {
    kernels[A][E][kStrips - 1][kRows - 1] = MultiplyStrips<A, E, kRows, kStrips>;
  }
}

template <Arithmetic A, Element E, int... kTiles>
constexpr void AddTiles(StripKernels& kernels, std::integer_sequence<int, kTiles...> /*tiles*/) {
  (AddTile<A, E, kTiles % kMaxTileRows + 1, kTiles / kMaxTileRows + 1>(kernels), ...);
}

constexpr StripKernels MakeKernels() {
  constexpr auto kTiles = std::make_integer_sequence<int, kMaxTileRows * kMaxStrips>();
  StripKernels kernels{};
  AddTiles<kWidening, kF32>(kernels, kTiles);
  AddTiles<kWidening, kF16>(kernels, kTiles);
  AddTiles<kWidening, kBf16>(kernels, kTiles);
  AddTiles<kWidening, kI8>(kernels, kTiles);
  AddTiles<kDotProducts, kBf16>(kernels, kTiles);
  AddTiles<kDotProducts, kI8>(kernels, kTiles);
  AddTiles<kMatrixProducts, kBf16>(kernels, kTiles);
  AddTiles<kMatrixProducts, kI8>(kernels, kTiles);
  AddTiles<kBoundedProducts, kI8>(kernels, kTiles);
  return kernels;
}

constexpr StripKernels kKernels = MakeKernels();

const StripKernels* GetStripKernels() { return &kKernels; }

}  // namespace
}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetStripKernels);
const StripKernels& StripKernelsForHost() { return *HWY_DYNAMIC_DISPATCH(GetStripKernels)(); }

}  // namespace tiletune::cpu
#endif
