// The matmul's epilogue. Included once for each instruction set.
#if defined(TILETUNE_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TILETUNE_EPILOGUE_INL_H
#undef TILETUNE_EPILOGUE_INL_H
#else
#define TILETUNE_EPILOGUE_INL_H
#endif

#include "hwy/highway.h"
#include "kernels/cpu/simd/exp-inl.h"
#include "kernels/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {

template <class Extent>
HWY_INLINE Vector LoadBias(const EpilogueArgs& args, int64_t column, Extent extent) {
  if (args.bias_element == kF16) return Load<kF16>(Typed<kF16>(args.bias) + column, extent);
  if (args.bias_element == kBf16) return Load<kBf16>(Typed<kBf16>(args.bias) + column, extent);
  return Load<kF32>(Typed<kF32>(args.bias) + column, extent);
}

template <bool kInteger>
HWY_INLINE Vector AddSums(Vector a, Vector b) {
  return kInteger ? AddAsIntegers(a, b) : hn::Add(a, b);
}

// x / (1 + exp(-t)). The exponential is always of -|t|, so that it cannot overflow.
HWY_INLINE Vector TimesSigmoid(Vector x, Vector t) {
  const Floats d;
  const Vector one = hn::Set(d, 1.0F);
  const Vector small = Exp(hn::Neg(hn::Abs(t)));
  const Vector above = hn::IfThenElse(hn::Lt(t, hn::Zero(d)), small, one);
  return hn::Div(hn::Mul(x, above), hn::Add(one, small));
}

// The tail of the normal distribution is formula 26.2.17 of Abramowitz and Stegun, which errs by
// under 1e-7. Its coefficients are divided by the root of 2 pi here.
HWY_INLINE Vector Gelu(Vector x) {
  const Floats d;
  const Vector one = hn::Set(d, 1.0F);
  const Vector t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(d, 0.2316419F), one));
  Vector p = hn::MulAdd(t, hn::Set(d, 0.530702714F), hn::Set(d, -0.726576013F));
  p = hn::MulAdd(p, t, hn::Set(d, 0.710706871F));
  p = hn::MulAdd(p, t, hn::Set(d, -0.142248368F));
  p = hn::MulAdd(p, t, hn::Set(d, 0.127414796F));
  const Vector tail = hn::Mul(hn::Mul(p, t), Exp(hn::Mul(hn::Mul(x, x), hn::Set(d, -0.5F))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(one, tail)));
}

template <Element E>
HWY_INLINE Vector Activate(Vector value, const EpilogueArgs& args) {
  const Floats d;
  if constexpr (E == kI32) {
    return hn::BitCast(d, hn::Max(hn::BitCast(Ints(), value), hn::Zero(Ints())));
  } else {
    if (args.curve == Curve::kGelu) return Gelu(value);
    if (args.curve == Curve::kSilu) return TimesSigmoid(value, value);
    if (args.curve == Curve::kGeluTanh) {
      // (1 + tanh(t)) / 2 is the sigmoid of 2t, so these are twice the formula's factors.
      const Vector factor =
          hn::MulAdd(hn::Mul(value, value), hn::Set(d, 0.0713548163F), hn::Set(d, 1.59576912F));
      return TimesSigmoid(value, hn::Mul(value, factor));
    }
    // ReLU must turn -inf into zero, but multiplying -inf by a slope of zero would give NaN.
    const Vector scaled =
        args.negative_slope == 0 ? hn::Zero(d) : hn::Mul(value, hn::Set(d, args.negative_slope));
    return hn::IfThenElse(hn::Lt(value, hn::Zero(d)), scaled, value);
  }
}

// With `kScaled` the sums are i32, and become floats by their scales. `kUsual` stands for one
// slice, no activation and no bias but one of f32, which leaves few tests in the loop.
template <Element E, bool kScaled, bool kUsual>
void WriteRows(const EpilogueArgs& arguments) {
  constexpr bool kInteger = kScaled || E == kI32;
  EpilogueArgs args = arguments;
  if constexpr (kUsual) {
    args.slices = 1;
    args.activate = false;
    args.bias_element = kF32;
  }
  const bool bias_before = args.bias != nullptr && (!kScaled || args.bias_element == kI32);
  for (int64_t row = 0; row < args.sums.rows; ++row) {
    const float* sums = Typed<kF32>(args.sums.data) + row * args.sums.stride;
    Raw<E>* out = Typed<E>(args.out) + row * args.out_stride;
    const Vector row_scale = hn::Set(Floats(), args.row_scales ? args.row_scales[row] : 1.0F);
    const auto write = [&](int64_t i, auto extent) HWY_ATTR __attribute__((always_inline)) {
      Vector value = Load<kF32>(sums + i, extent);
      for (int64_t slice = 1; slice < args.slices; ++slice) {
        value = AddSums<kInteger>(value, Load<kF32>(sums + slice * args.slice_stride + i, extent));
      }
      if (bias_before) value = AddSums<kInteger>(value, LoadBias(args, i, extent));
      if constexpr (kScaled) {
        value = hn::ConvertTo(Floats(), hn::BitCast(Ints(), value));
        value = hn::Mul(hn::Mul(value, Load<kF32>(args.column_scales + i, extent)), row_scale);
        if (args.bias != nullptr && !bias_before) value = hn::Add(value, LoadBias(args, i, extent));
      }
      if (args.activate) value = Activate<E>(value, args);
      Store<E>(value, out + i, extent);
    };
    ForEachVector(args.sums.columns, write);
  }
}

template <Element E>
void Epilogue(const EpilogueArgs& args) {
  const bool is_usual =
      args.slices == 1 && !args.activate && (args.bias == nullptr || args.bias_element == kF32);
  if constexpr (E != kI32) {
    if (args.column_scales != nullptr)
      return (is_usual ? WriteRows<E, true, true> : WriteRows<E, true, false>)(args);
  }
  (is_usual ? WriteRows<E, false, true> : WriteRows<E, false, false>)(args);
}

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
