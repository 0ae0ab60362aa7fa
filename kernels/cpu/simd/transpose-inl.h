// Transposing words in registers. Included once for each instruction set.
#if defined(TILETUNE_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TILETUNE_TRANSPOSE_INL_H
#undef TILETUNE_TRANSPOSE_INL_H
#else
#define TILETUNE_TRANSPOSE_INL_H
#endif

#include "hwy/highway.h"
#include "kernels/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// Fills each run of `kRun` lanes from the next of several rows that are `stride` elements apart.
template <int64_t kRun, class D>
HWY_INLINE hn::Vec<D> LoadRuns(D d, const hn::TFromD<D>* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == kRun) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    constexpr int64_t kRunsInHalf = hn::MaxLanes(D()) / (2 * kRun);
    return hn::Combine(d, LoadRuns<kRun>(half, from + kRunsInHalf * stride, stride),
                       LoadRuns<kRun>(half, from, stride));
  }
}

// Transposes each 4x4 of four vectors, and calls store(i, vector) for the four results.
template <class D, class Load, class Store>
HWY_INLINE void TransposeQuads(D d, Load load, Store store) {
  const hn::Repartition<uint64_t, D> pairs;
  const auto r0 = load(0);
  const auto r1 = load(1);
  const auto r2 = load(2);
  const auto r3 = load(3);
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, r0, r1));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, r2, r3));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, r0, r1));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, r2, r3));
  store(0, hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23)));
  store(1, hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23)));
  store(2, hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23)));
  store(3, hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23)));
}

#endif

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
