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
