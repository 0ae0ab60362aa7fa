#include "tests/bench/kernels/multiply_adds.h"

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/kernels/multiply_adds.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "hwy/highway.h"
#include "kernels/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

double MultiplyAdds(int64_t steps) {
  // Three quarters of the registers hold independent chains, enough to hide the latency of a
  // multiply-add. The volatile keeps the compiler from folding the chains away.
  constexpr int kChains = kRegisters * 3 / 4;
  volatile float opaque = 0.5F;
  const Vector half = hn::Set(Floats(), opaque);
  Vector sums[kChains];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 24
  for (Vector& sum : sums) sum = hn::Set(Floats(), opaque);
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
#pragma GCC unroll 24
  for (const Vector& sum : sums) opaque = SumOfLanes(sum);
  return 2 * static_cast<double>(kChains * kLanes * steps);
}

}  // namespace
}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(MultiplyAdds);
double RunMultiplyAdds(int64_t steps) { return HWY_DYNAMIC_DISPATCH(MultiplyAdds)(steps); }

}  // namespace tiletune::cpu
#endif
