// The multiply-adds of the strip micro-kernels. Included once for each instruction set.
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
  Vector masked;
  asm("vpand %2, %1, %0" : "=x"(masked.raw) : "x"(words.raw), "m"(kMasks));
  return masked;
#else
  return hn::And(words, hn::BitCast(Floats(), hn::Set(Words(), kMask)));
#endif
}

// One part of a vector of a step, as the multiply-add takes it.
template <Arithmetic A, Element E, int kPart>
HWY_INLINE Vector LoadPart(const std::byte* step, int64_t first_column) {
  if constexpr (E == kF16) return Load<kF16>(Typed<kF16>(step) + first_column);
  const Vector words = Load<kF32>(Typed<kF32>(step) + first_column);
  if constexpr (A != kWidening || E == kF32 || E == kF16) {
    return words;
  } else if constexpr (E == kBf16) {
    return kPart == 0 ? hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::BitCast(Words(), words)))
                      : Masked<0xFFFF0000>(words);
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

// sum += a * b. The sums of i8 are i32, carried as the bits of floats.
template <Arithmetic A, Element E>
HWY_INLINE void MultiplyAdd(Vector a, Vector b, Vector& sum) {
  if constexpr (A == kWidening && E != kI8) {
    sum = hn::MulAdd(a, b, sum);
  } else if constexpr (A == kWidening) {
#if TILETUNE_AVX
    // Given intrinsics, GCC would regroup the additions of several steps, and spill the products.
    Vector products;
    asm("vpmaddwd %2, %3, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
#else
    const auto product = hn::Mul(hn::BitCast(Ints(), a), hn::BitCast(Ints(), b));
    sum = AddAsIntegers(sum, hn::BitCast(Floats(), product));
#endif
  }
#if HWY_TARGET == HWY_AVX3
  if constexpr (A == kDotProducts && E == kBf16)
    asm("vdpbf16ps %1, %2, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  if constexpr (A == kDotProducts && E == kI8)
    asm("vpdpbusd %1, %2, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
  if constexpr (A == kDotProducts)
    asm("%{vex%} vpdpbusd %1, %2, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#elif TILETUNE_NEON
  if constexpr (A == kDotProducts && E == kBf16)
    asm(TILETUNE_ARM("bfdot %0.4s, %1.8h, %2.8h") : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  if constexpr (A == kDotProducts && E == kI8)
    asm(TILETUNE_ARM("sdot %0.4s, %1.16b, %2.16b") : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  if constexpr (A == kMatrixProducts && E == kBf16)
    asm(TILETUNE_ARM("bfmmla %0.4s, %1.8h, %2.8h") : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  if constexpr (A == kMatrixProducts && E == kI8)
    asm(TILETUNE_ARM("smmla %0.4s, %1.16b, %2.16b") : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#endif
}

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
