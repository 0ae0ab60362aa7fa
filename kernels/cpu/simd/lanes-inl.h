// Loads and stores between typed memory and f32 vectors. Included once for each instruction set.
#if defined(TILETUNE_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TILETUNE_LANES_INL_H
#undef TILETUNE_LANES_INL_H
#else
#define TILETUNE_LANES_INL_H
#endif

#include <array>
#include <cstring>
#include <type_traits>

#include "hwy/highway.h"
#include "kernels/cpu/simd/ops.h"

// GCC keeps an array of vectors in registers only if every loop over it is unrolled.
#undef TILETUNE_UNROLL
#define TILETUNE_UNROLL _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;

constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr bool kIsPortable = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;
constexpr bool kIsNeon = HWY_ARCH_ARM_A64 && !kIsPortable;
constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || kIsNeon ? 32 : 16;

constexpr bool kHasFma = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || kIsNeon;

// Without f16 instructions, Highway's conversions truncate and lose infinities, so WidenF16 and
// Narrow then convert by bit arithmetic.
constexpr bool kHasF16Instructions = kHasFma;

// The C++ type in which an element is stored. An i32 is carried as the bits of a float.
template <Element E>
using Raw = std::conditional_t<E == kI8, int8_t,
                               std::conditional_t<E == kF16 || E == kBf16, uint16_t, float>>;

template <Element E>
HWY_INLINE const Raw<E>* Typed(const std::byte* data) {
  return reinterpret_cast<const Raw<E>*>(data);
}

template <Element E>
HWY_INLINE Raw<E>* Typed(std::byte* data) {
  return reinterpret_cast<Raw<E>*>(data);
}

template <class D, class V>
HWY_INLINE hn::Vec<D> WidenF16(D d, V raw) {
  if constexpr (kHasF16Instructions) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), raw));
  } else {
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::PromoteTo(du, raw);
    const auto sign = hn::ShiftLeft<16>(hn::And(bits, hn::Set(du, 0x8000)));
    // Multiplying by 2^112 turns f16's exponent bias into f32's, and normalises subnormals too.
    const auto magnitude =
        hn::Mul(hn::BitCast(d, hn::ShiftLeft<13>(hn::And(bits, hn::Set(du, 0x7FFF)))),
                hn::Set(d, 0x1p112F));
    const auto special = hn::IfThenElseZero(hn::Ge(magnitude, hn::Set(d, 0x1p16F)),
                                            hn::BitCast(d, hn::Set(du, 0x7F800000)));
    return hn::Or(hn::Or(magnitude, special), hn::BitCast(d, sign));
  }
}

template <Element E, class D, class V>
HWY_INLINE hn::Vec<D> Widen(D d, V raw) {
  if constexpr (E == kF16) {
    return WidenF16(d, raw);
  } else if constexpr (E == kBf16) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), raw)));
  } else if constexpr (E == kI8) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), raw));
  } else {
    return raw;
  }
}

// Shifts non-negative bits right, rounding to nearest and ties to even.
template <int kShift, class V>
HWY_INLINE V ShiftRounding(V bits) {
  const hn::DFromV<V> d;
  const V odd = hn::And(hn::ShiftRight<kShift>(bits), hn::Set(d, 1));
  return hn::ShiftRight<kShift>(hn::Add(hn::Add(bits, odd), hn::Set(d, (1 << (kShift - 1)) - 1)));
}

// Converts f32 to the stored type, rounding to nearest with ties to even. NaN stays NaN.
template <Element E>
HWY_INLINE auto Narrow(Vector value) {
  const Floats d;
  const Ints di;
  const hn::Rebind<uint16_t, Floats> d16;
  if constexpr (E != kF16 && E != kBf16) {
    return value;
  } else if constexpr (E == kF16 && kHasF16Instructions) {
    return hn::BitCast(d16, hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), value));
  } else {
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(di, value)), hn::Set(di, 0x8000));
    const auto magnitude = hn::And(hn::BitCast(di, value), hn::Set(di, 0x7FFFFFFF));
    const auto finite_or_infinite = hn::Min(magnitude, hn::Set(di, 0x7F800000));
    auto bits = ShiftRounding<16>(finite_or_infinite);
    if constexpr (E == kF16) {
      const auto normal =
          hn::Min(hn::Sub(ShiftRounding<13>(finite_or_infinite), hn::Set(di, 112 << 10)),
                  hn::Set(di, 0x7C00));
      // Adding 0.5 leaves the subnormal's bits, rounded, at the bottom of the sum.
      const Vector half = hn::Set(d, 0.5F);
      const auto subnormal =
          hn::Sub(hn::BitCast(di, hn::Add(hn::BitCast(d, magnitude), half)), hn::BitCast(di, half));
      bits = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 113 << 23)), subnormal, normal);
    }
    bits = hn::IfThenElse(hn::Gt(magnitude, finite_or_infinite), hn::Set(di, 0x7FFF), bits);
    return hn::DemoteTo(d16, hn::Or(bits, sign));
  }
}

// The extent of an access: a whole vector, or the first `count` lanes of one.
struct Whole {};
struct Part {
  int64_t count;
};

template <Element E>
HWY_INLINE Vector Load(const Raw<E>* from, Whole /*extent*/ = {}) {
  return Widen<E>(Floats(), hn::LoadU(hn::Rebind<Raw<E>, Floats>(), from));
}

// Loads the first `part.count` lanes of a vector, and sets the remaining lanes to zero.
template <Element E>
HWY_INLINE Vector Load(const Raw<E>* from, Part part) {
  std::array<Raw<E>, kLanes> padded{};
  std::memcpy(padded.data(), from, part.count * sizeof(Raw<E>));
  return Load<E>(padded.data());
}

template <Element E>
HWY_INLINE void Store(Vector value, Raw<E>* to, Whole /*extent*/ = {}) {
  hn::StoreU(Narrow<E>(value), hn::Rebind<Raw<E>, Floats>(), to);
}

template <Element E>
HWY_INLINE void Store(Vector value, Raw<E>* to, Part part) {
  std::array<Raw<E>, kLanes> padded;
  Store<E>(value, padded.data());
  std::memcpy(to, padded.data(), part.count * sizeof(Raw<E>));
}

// Calls step(index, extent) for each vector of `n` elements.
template <class Step>
HWY_INLINE void ForEachVector(int64_t n, Step step) {
  int64_t i = 0;
  for (; i + kLanes <= n; i += kLanes) step(i, Whole{});
  if (kLanes > 1 && i < n) step(i, Part{n - i});
}

// Pins a vector in a register. GCC would otherwise reload the vector for each instruction using it.
HWY_INLINE void KeepInRegister([[maybe_unused]] Vector& value) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm("" : "+v"(value.raw));
#endif
}

// The address is an integer because it may lie outside an operand, where a pointer may not.
HWY_INLINE void PrefetchIntoL2(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-int-to-ptr)
}

HWY_INLINE float SumOfLanes(Vector value) { return hn::GetLane(hn::SumOfLanes(Floats(), value)); }

HWY_INLINE Vector AddAsIntegers(Vector a, Vector b) {
  const hn::RebindToUnsigned<Floats> du;
  return hn::BitCast(Floats(), hn::Add(hn::BitCast(du, a), hn::BitCast(du, b)));
}

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
