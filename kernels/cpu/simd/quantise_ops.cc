// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/quantise_ops.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "kernels/cpu/simd/quantise_ops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "hwy/highway.h"
#include "kernels/cpu/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

// Rounding can add a half to each of four values.
[[maybe_unused]] constexpr float kBoundBeforeRounding = kBoundOfFour - 2;

// For each group of four, its positive sum in even lanes and its negative sum in odd ones. They are
// over the bound already, so that they cannot overflow.
HWY_INLINE Vector ScalesOfFour([[maybe_unused]] Vector values) {
  const Floats d;
#if TILETUNE_AVX
  const Vector factor =
      hn::OddEven(hn::Set(d, -1 / kBoundBeforeRounding), hn::Set(d, 1 / kBoundBeforeRounding));
  const Vector two = hn::Add(hn::Max(hn::Mul(values, factor), hn::Zero(d)),
                             hn::Max(hn::Mul(hn::Shuffle2301(values), factor), hn::Zero(d)));
  return hn::Add(two, hn::SwapAdjacentBlocks(two));
#else
  return hn::Zero(d);
#endif
}

// NaN for a row that is not finite.
template <Element E, bool kBounded>
float ScaleOf(const Raw<E>* x, int64_t count) {
  const Floats d;
  // As integers, the magnitudes of infinity and NaN are above all others, so Max drops neither.
  auto largest = hn::Zero(Ints());
  Vector of_four = hn::Zero(d);  // NOLINT(misc-const-correctness): only some instances change it.
  ForEachVector(count, [&](int64_t i, auto extent) HWY_ATTR {
    const Vector values = Load<E>(x + i, extent);
    largest = hn::Max(largest, hn::And(hn::BitCast(Ints(), values), hn::Set(Ints(), 0x7FFFFFFF)));
    if constexpr (kBounded) of_four = hn::Max(of_four, ScalesOfFour(values));
  });
  const auto magnitude = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Ints(), largest)));
  if (!std::isfinite(magnitude)) return std::numeric_limits<float>::quiet_NaN();
  const float scale = std::max(magnitude / 127, hn::GetLane(hn::MaxOfLanes(d, of_four)));
  // A scale below the normal range has few bits, so it is rounded up.
  const bool is_short = scale < std::numeric_limits<float>::min() && scale * 127 < magnitude;
  return is_short ? std::nextafter(scale, 1.0F) : scale;
}

template <Element E>
void RoundRow(const Raw<E>* x, int64_t count, float scale, int8_t* to) {
  // The inverse of a tiny scale would overflow, so the values are first multiplied by a power of
  // two.
  const float shift = scale < std::numeric_limits<float>::min() ? 0x1p64F : 1;
  const Vector boost = hn::Set(Floats(), shift);
  const Vector factor = hn::Set(Floats(), 1 / (scale * shift));
  const hn::Rebind<int8_t, Floats> bytes;
  ForEachVector(count, [&](int64_t i, auto extent) HWY_ATTR {
    const auto rounded = hn::DemoteTo(
        bytes, hn::NearestInt(hn::Mul(hn::Mul(Load<E>(x + i, extent), boost), factor)));
    if constexpr (std::is_same_v<decltype(extent), Whole>) {
      hn::StoreU(rounded, bytes, to + i);
    } else {
      std::array<int8_t, kLanes> padded;
      hn::StoreU(rounded, bytes, padded.data());
      std::memcpy(to + i, padded.data(), extent.count);
    }
  });
}

template <Element E>
void Quantise(const Region& region, bool bounded, int8_t* to, float* scales) {
  const Region from = region;
  for (int64_t row = 0; row < from.rows; ++row, to += from.columns) {
    const Raw<E>* x = Typed<E>(from.data) + row * from.stride;
    const float scale = scales[row] =
        (bounded ? ScaleOf<E, true> : ScaleOf<E, false>)(x, from.columns);
    if (scale > 0) {
      RoundRow<E>(x, from.columns, scale, to);
    } else {
      std::memset(to, 0, from.columns);
    }
  }
}

constexpr QuantiseOps kOps = {Quantise<kF32>, Quantise<kF16>, Quantise<kBf16>};

const QuantiseOps* GetQuantiseOps() { return &kOps; }

}  // namespace
}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetQuantiseOps);
const QuantiseOps& QuantiseOpsForHost() { return *HWY_DYNAMIC_DISPATCH(GetQuantiseOps)(); }

}  // namespace tiletune::cpu
#endif
