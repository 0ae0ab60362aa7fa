// The multiply-adds of the strip and dot-product micro-kernels. Included once for each instruction
// set.
#if defined(TILETUNE_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TILETUNE_ARITHMETIC_INL_H
#undef TILETUNE_ARITHMETIC_INL_H
#else
#define TILETUNE_ARITHMETIC_INL_H
#endif

#include "hwy/highway.h"
#include "kernels/cpu/simd/lanes-inl.h"
#include "kernels/cpu/simd/strip_ops.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {

// Debian's Highway has no dot products, and their intrinsics would need each kernel compiled once
// more for each extension. So each is one line of assembly, which runs only where CPUID allows it.
#undef TILETUNE_AVX
#define TILETUNE_AVX (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
#undef TILETUNE_NEON
#define TILETUNE_NEON (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
#undef TILETUNE_ARM
#define TILETUNE_ARM(instruction) ".arch armv8.2-a+dotprod+bf16+i8mm\n" instruction

using Words = hn::RebindToUnsigned<Floats>;

// Whether i8 is widened to pairs of i16, whose products one instruction adds, and not to i32.
constexpr bool kMultipliesPairs = TILETUNE_AVX;

constexpr bool HasArithmetic(Arithmetic arithmetic, Element element) {
  if (arithmetic == kWidening) return true;
  if (element != kI8 && element != kBf16) return false;
  if (arithmetic == kBoundedProducts) return element == kI8 && TILETUNE_AVX;
  if (arithmetic == kMatrixProducts || kIsNeon) return kIsNeon;
  return element == kI8 ? TILETUNE_AVX : HWY_TARGET == HWY_AVX3;
}

// The multiply-adds that one step of a strip takes for each vector of sums. A row of A has as many
// words for each step.
constexpr int PartsOf(Arithmetic arithmetic, Element element) {
  if (arithmetic != kWidening) return 1;
  return element == kI8 && kMultipliesPairs ? 2 : static_cast<int>(StepDepth(element));
}

template <uint32_t kMask>
HWY_INLINE Vector Masked(Vector words) {
#if HWY_TARGET == HWY_AVX2
  // The mask stays in memory, because the largest tiles have no register to spare for it.
  alignas(32) static constexpr std::array<uint32_t, 8> kMasks = {kMask, kMask, kMask, kMask,
                                                                 kMask, kMask, kMask, kMask};
  __m256 masked = words.raw;
  asm("vpand %1, %0, %0" : "+x"(masked) : "m"(kMasks));
  return Vector{masked};
#else
  return hn::And(words, hn::BitCast(Floats(), hn::Set(Words(), kMask)));
#endif
}

// A word of A in every lane. A that is read in place may be aligned only to its own element.
HWY_INLINE Vector Broadcast(const void* word) {
  float value = 0;
  std::memcpy(&value, word, sizeof(value));
  return hn::Set(Floats(), value);
}

// A vector of words, which may be aligned only to the elements within them.
HWY_INLINE Vector LoadWords(const void* from) {
#if HWY_TARGET == HWY_SCALAR
  return Broadcast(from);
#else
  return hn::BitCast(
      Floats(), hn::LoadU(hn::Repartition<uint8_t, Floats>(), static_cast<const uint8_t*>(from)));
#endif
}

// The first or the second bf16 of each word.
template <int kPart>
HWY_INLINE Vector HalfOfWords(Vector words) {
  return kPart == 0 ? hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::BitCast(Words(), words)))
                    : Masked<0xFFFF0000>(words);
}

template <int kIndex, class V>
HWY_INLINE V SignedByte(V words) {
  const hn::RebindToUnsigned<hn::DFromV<V>> du;
  const auto top = hn::ShiftLeft<24 - 8 * kIndex>(hn::BitCast(du, words));
  return hn::ShiftRight<24>(hn::BitCast(hn::DFromV<V>(), top));
}

// One part of a vector of a step, as the multiply-add takes it.
template <Arithmetic A, Element E, int kPart>
HWY_INLINE Vector LoadPart(const std::byte* step, int64_t first_column) {
  if constexpr (E == kF16) return Load<kF16>(Typed<kF16>(step) + first_column);
  const Vector words = Load<kF32>(Typed<kF32>(step) + first_column);
  if constexpr (A != kWidening || E == kF32 || E == kF16) {
    return words;
  } else if constexpr (E == kBf16) {
    return HalfOfWords<kPart>(words);
  } else {
#if TILETUNE_AVX
    const hn::Repartition<uint16_t, Floats> halves;
    return kPart == 0 ? Masked<0x00FF00FF>(words)
                      : hn::BitCast(Floats(), hn::ShiftRight<8>(hn::BitCast(halves, words)));
#else
    using Extended = std::conditional_t<kByteOffset == 0, Ints, Words>;
    const auto top = hn::ShiftLeft<24 - 8 * kPart>(hn::BitCast(Words(), words));
    return hn::BitCast(Floats(), hn::ShiftRight<24>(hn::BitCast(Extended(), top)));
#endif
  }
}

// sum + a * b, on bare registers, since an array's element would have to stay in memory for the
// assembly's sake.
template <Arithmetic A, Element E, class Register>
HWY_INLINE Register InAssembly([[maybe_unused]] Register a, [[maybe_unused]] Register b,
                               Register sum) {
#if TILETUNE_AVX
  // Given intrinsics, GCC would move sums between registers, or regroup additions and spill.
  if constexpr (A == kWidening && E != kI8)
    asm("vfmadd231ps %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
  if constexpr (A == kWidening && E == kI8) {
    Register products;
    asm("vpmaddwd %2, %3, %1\n vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  }
#endif
#if HWY_TARGET == HWY_AVX3
  if constexpr (A == kDotProducts && E == kBf16)
    asm("vdpbf16ps %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
  if constexpr (A == kDotProducts && E == kI8)
    asm("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif HWY_TARGET == HWY_AVX2
  if constexpr (A == kDotProducts) asm("%{vex%} vpdpbusd %1, %2, %0" : "+x"(sum) : "x"(a), "x"(b));
#elif TILETUNE_NEON
  if constexpr (A == kDotProducts && E == kBf16)
    asm(TILETUNE_ARM("bfdot %0.4s, %1.8h, %2.8h") : "+w"(sum) : "w"(a), "w"(b));
  if constexpr (A == kDotProducts && E == kI8)
    asm(TILETUNE_ARM("sdot %0.4s, %1.16b, %2.16b") : "+w"(sum) : "w"(a), "w"(b));
  if constexpr (A == kMatrixProducts && E == kBf16)
    asm(TILETUNE_ARM("bfmmla %0.4s, %1.8h, %2.8h") : "+w"(sum) : "w"(a), "w"(b));
  if constexpr (A == kMatrixProducts && E == kI8)
    asm(TILETUNE_ARM("smmla %0.4s, %1.16b, %2.16b") : "+w"(sum) : "w"(a), "w"(b));
#endif
  return sum;
}

#if TILETUNE_AVX
// sum + a0 * b0 + a1 * b1, for two steps of a bounded row.
template <class Register>
HWY_INLINE Register AddBoundedProducts(Register a0, Register b0, Register a1, Register b1,
                                       Register sum) {
  // The ones stay in memory, because the largest tiles have no register to spare for them.
  alignas(sizeof(Register)) static constexpr auto kOnes = [] {
    std::array<int16_t, 2 * kLanes> ones{};
    ones.fill(1);
    return ones;
  }();
  Register first;
  Register second;
  asm("vpmaddubsw %1, %2, %0" : "=v"(first) : "v"(a0), "v"(b0));
  asm("vpmaddubsw %1, %2, %0" : "=v"(second) : "v"(a1), "v"(b1));
  asm("vpaddw %2, %1, %1\n vpmaddwd %3, %1, %1\n vpaddd %1, %0, %0"
      : "+v"(sum), "+v"(first)
      : "v"(second), "m"(kOnes));
  return sum;
}
#endif

constexpr bool IsInAssembly(Arithmetic arithmetic, Element element) {
  return arithmetic != kWidening || (TILETUNE_AVX && StepDepth(element) > 1) ||
         HWY_TARGET == HWY_AVX2;
}

// sum += a * b. The sums of i8 are i32, carried as the bits of floats.
template <Arithmetic A, Element E>
HWY_INLINE void MultiplyAdd(Vector a, Vector b, Vector& sum) {
  if constexpr (IsInAssembly(A, E)) {
    sum.raw = InAssembly<A, E>(a.raw, b.raw, sum.raw);
  } else if constexpr (E == kI8) {
    const auto product = hn::Mul(hn::BitCast(Ints(), a), hn::BitCast(Ints(), b));
    sum = AddAsIntegers(sum, hn::BitCast(Floats(), product));
  } else {
    sum = hn::MulAdd(a, b, sum);
  }
}

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
