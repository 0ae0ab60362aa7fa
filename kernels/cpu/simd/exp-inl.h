// The exponential. Included once for each instruction set.
#if defined(TILETUNE_EXP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TILETUNE_EXP_INL_H
#undef TILETUNE_EXP_INL_H
#else
#define TILETUNE_EXP_INL_H
#endif

#include <numbers>

#include "hwy/highway.h"
#include "kernels/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {

// exp(x) for x <= 0, within 3e-7 + 2e-8 |x|. Exactly 1 at 0; 0 where the result would be subnormal.
HWY_INLINE Vector Exp(Vector x) {
  const Floats d;
  const Vector log2e = hn::Set(d, std::numbers::log2e_v<float>);
  // Adding `rounder` to x / ln 2 leaves the rounded quotient, plus f32's exponent bias, in the low
  // bits of `shifted`.
  const Vector rounder = hn::Set(d, 0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, log2e, rounder);
  const Vector n = hn::Sub(shifted, rounder);
  Vector r = hn::MulSub(x, log2e, n);
  if constexpr (!kHasFma) {
    // Without FMA, x * log2e is rounded too early. The remainder is instead computed with ln 2 in
    // two parts, the first of which has so few bits that its product with n is exact.
    r = hn::NegMulAdd(n, hn::Set(d, 0.693359375F), x);  // NOLINT(*-std-numbers)
    r = hn::Mul(hn::NegMulAdd(n, hn::Set(d, -2.12194440e-4F), r), log2e);
  }
  // The polynomial approximates 2^r on [-1/2, 1/2] with the least maximum relative error.
  Vector p = hn::MulAdd(r, hn::Set(d, 0.00132646863F), hn::Set(d, 0.00967155463F));
  p = hn::MulAdd(p, r, hn::Set(d, 0.0555073421F));
  p = hn::MulAdd(p, r, hn::Set(d, 0.240222414F));
  p = hn::MulAdd(p, r, hn::Set(d, 0.693146977F));  // NOLINT(*-std-numbers)
  p = hn::MulAdd(p, r, hn::Set(d, 1.0F));
  // exp(-87) is just above the smallest normal f32.
  const Vector lowest = hn::Set(d, -87.0F);
#if HWY_TARGET == HWY_AVX3
  return Vector{
      _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x.raw, lowest.raw, _CMP_NLT_UQ), p.raw, n.raw)};
#else
  const Vector power =
      hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, lowest), hn::Mul(p, power));
#endif
}

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
