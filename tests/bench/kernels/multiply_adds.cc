#include "tests/bench/kernels/multiply_adds.h"

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/kernels/multiply_adds.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "hwy/highway.h"
#include "kernels/cpu/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

template <Arithmetic A, Element E>
double MultiplyAddsOf(int64_t steps) {
  if constexpr (HasArithmetic(A, E)) {
    // Three quarters of the registers hold independent chains, enough to hide the latency of a
    // multiply-add. The volatile keeps the compiler from folding the chains away.
    constexpr int kChains = kRegisters * 3 / 4;
    volatile float opaque = 0.5F;
    const Vector a = hn::Set(Floats(), opaque);
    Vector b = hn::Set(Floats(), opaque);
    Vector sums[kChains];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = hn::Set(Floats(), opaque);
    for (int64_t step = 0; step < steps; ++step) {
      KeepInRegister(b);
#pragma GCC unroll 24
      for (Vector& sum : sums) MultiplyAdd<A, E>(a, b, sum);
    }
#pragma GCC unroll 24
    for (const Vector& sum : sums) opaque = SumOfLanes(sum);
    constexpr int64_t kInALane = StepDepth(E) * (A == kMatrixProducts ? 2 : 1) / PartsOf(A, E);
    return 2 * static_cast<double>(kChains * kLanes * kInALane * steps);
  }
  return 0;
}

double MultiplyAdds(Arithmetic arithmetic, Element element, int64_t steps) {
  const bool bytes = element == kI8;
  if (arithmetic == kDotProducts)
    return (bytes ? MultiplyAddsOf<kDotProducts, kI8> : MultiplyAddsOf<kDotProducts, kBf16>)(steps);
  if (arithmetic == kMatrixProducts)
    return (bytes ? MultiplyAddsOf<kMatrixProducts, kI8>
                  : MultiplyAddsOf<kMatrixProducts, kBf16>)(steps);
  return (bytes ? MultiplyAddsOf<kWidening, kI8> : MultiplyAddsOf<kWidening, kF32>)(steps);
}

void Read(const std::byte* data, int64_t bytes, int streams) {
  const int64_t run = bytes / streams;
  Vector seen = hn::Zero(Floats());
  for (int64_t at = 0; at < run; at += kLineBytes) {
    for (int stream = 0; stream < streams; ++stream) {
      const float* line = Typed<kF32>(data + stream * run + at);
      TILETUNE_UNROLL
      for (int64_t i = 0; i < kLineFloats; i += kLanes) seen = hn::Or(seen, Load<kF32>(line + i));
    }
  }
  [[maybe_unused]] const volatile float opaque = SumOfLanes(seen);
}

}  // namespace
}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(MultiplyAdds);
double RunMultiplyAdds(Arithmetic arithmetic, Element element, int64_t steps) {
  return HWY_DYNAMIC_DISPATCH(MultiplyAdds)(arithmetic, element, steps);
}

HWY_EXPORT(Read);
void ReadBytes(const std::byte* data, int64_t bytes, int streams) {
  HWY_DYNAMIC_DISPATCH(Read)(data, bytes, streams);
}

}  // namespace tiletune::cpu
#endif
