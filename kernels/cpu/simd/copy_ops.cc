// Moving data: packing panels on the way in, and the epilogue on the way out.

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/copy_ops.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include <algorithm>

#include "hwy/highway.h"
#include "kernels/cpu/simd/epilogue-inl.h"
#include "kernels/cpu/simd/lanes-inl.h"
#include "kernels/cpu/simd/ops.h"
#include "kernels/cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

template <Element E>
void WidenRegion(const Region& region, float* to, int64_t to_stride) {
  const Region from = region;
  for (int64_t row = 0; row < from.rows; ++row) {
    const Raw<E>* source = Typed<E>(from.data) + row * from.stride;
    float* target = to + row * to_stride;
    ForEachVector(from.columns, [&](int64_t i, auto extent) HWY_ATTR {
      Store<kF32>(Load<E>(source + i, extent), target + i, extent);
    });
  }
}

template <Element E>
void CutStrips(const Region& region, int64_t width, float* to, int64_t strip_stride) {
  const Region from = region;
  // Each row being copied is a stream for the hardware prefetcher, which follows only a few well.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < from.rows; first += kRowsAtOnce) {
    const int64_t last = std::min(first + kRowsAtOnce, from.rows);
    float* strip = to;
    for (int64_t column = 0; column < from.columns; column += width, strip += strip_stride) {
      const int64_t count = std::min(width, from.columns - column);
      for (int64_t row = first; row < last; ++row) {
        const Raw<E>* source = Typed<E>(from.data) + row * from.stride + column;
        float* target = strip + row * width;
        ForEachVector(count, [&](int64_t i, auto extent) HWY_ATTR {
          Store<kF32>(Load<E>(source + i, extent), target + i);
        });
      }
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
template <class D>
HWY_INLINE void StoreQuads(hn::Vec<D> value, D d, float* to, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    hn::StoreU(value, d, to);
  } else {
    const hn::Half<D> half;
    constexpr int64_t kQuadsInHalf = hn::MaxLanes(D()) / 8;
    StoreQuads(hn::LowerHalf(half, value), half, to, stride);
    StoreQuads(hn::UpperHalf(half, value), half, to + kQuadsInHalf * stride, stride);
  }
}

// Transposes a region with too few rows to fill a vector, by scattering groups of four lanes in the
// stores. The region needs at least four rows and a vector's worth of columns.
template <Element E>
HWY_INLINE void TransposeFewRows(const Region from, float* to, int64_t to_stride) {
  for (int64_t next_column = 0; next_column < from.columns; next_column += kLanes) {
    const int64_t column = std::min(next_column, from.columns - kLanes);
    for (int64_t next_row = 0; next_row < from.rows; next_row += 4) {
      const int64_t row = std::min(next_row, from.rows - 4);
      const Raw<E>* source = Typed<E>(from.data) + row * from.stride + column;
      float* target = to + column * to_stride + row;
      TransposeQuads(
          Floats(), [&](int i) HWY_ATTR { return Load<E>(source + i * from.stride); },
          [&](int i, Vector value)
              HWY_ATTR { StoreQuads(value, Floats(), target + i * to_stride, 4 * to_stride); });
    }
  }
}

// Transposes a vector's worth of rows by four columns. The loads gather rows i, i + 4, ... into
// one vector, so that only the cheap shuffles within 128 bits are needed.
template <Element E, class D>
HWY_INLINE void TransposeFourColumns(D d, const Raw<E>* from, int64_t stride, float* to,
                                     int64_t to_stride) {
  const hn::Rebind<Raw<E>, D> raw;
  TransposeQuads(
      d,
      [&](int i) HWY_ATTR { return Widen<E>(d, LoadRuns<4>(raw, from + i * stride, 4 * stride)); },
      [&](int i, hn::Vec<D> value) HWY_ATTR { hn::StoreU(value, d, to + i * to_stride); });
}

// Transposes a region of at least a vector's worth of rows and four columns. The last step on each
// axis overlaps the previous step, so no tail is left over.
template <Element E, class D>
HWY_INLINE void TransposeWith(D d, const Region from, float* to, int64_t to_stride) {
  constexpr int64_t kRows = hn::MaxLanes(D());
  for (int64_t next_row = 0; next_row < from.rows; next_row += kRows) {
    const int64_t row = std::min(next_row, from.rows - kRows);
    const Raw<E>* source = Typed<E>(from.data) + row * from.stride;
    for (int64_t next_column = 0; next_column < from.columns; next_column += 4) {
      const int64_t column = std::min(next_column, from.columns - 4);
      TransposeFourColumns<E>(d, source + column, from.stride, to + column * to_stride + row,
                              to_stride);
    }
  }
}
#endif

template <Element E>
void Transpose(const Region& from, float* to, int64_t to_stride) {
#if HWY_TARGET != HWY_SCALAR
  if (from.columns >= 4 && from.rows >= kLanes) {
    return TransposeWith<E>(Floats(), from, to, to_stride);
  }
  if (from.columns >= kLanes && from.rows >= 4) return TransposeFewRows<E>(from, to, to_stride);
  if (from.columns >= 4 && from.rows >= 4) {
    return TransposeWith<E>(hn::CappedTag<float, 4>(), from, to, to_stride);
  }
#endif
  const hn::CappedTag<float, 1> one;
  for (int64_t row = 0; row < from.rows; ++row) {
    const Raw<E>* source = Typed<E>(from.data) + row * from.stride;
    for (int64_t column = 0; column < from.columns; ++column) {
      const auto raw = hn::LoadU(hn::Rebind<Raw<E>, decltype(one)>(), source + column);
      hn::StoreU(Widen<E>(one, raw), one, to + column * to_stride + row);
    }
  }
}

constexpr const char* IsaName() {
  if (HWY_TARGET == HWY_AVX3) return "avx512";
  if (HWY_TARGET == HWY_AVX2) return "avx2";
  if (HWY_TARGET == HWY_SSE4) return "sse4";
  if (kIsNeon) return "neon";
  return kLanes == 1 ? "scalar" : "portable";
}

constexpr CopyOps kOps = {
    .isa_name = IsaName(),
    .widen = {WidenRegion<kF32>, WidenRegion<kF16>, WidenRegion<kBf16>, WidenRegion<kI8>},
    .transpose = {Transpose<kF32>, Transpose<kF16>, Transpose<kBf16>, Transpose<kI8>},
    .strips = {CutStrips<kF32>, CutStrips<kF16>, CutStrips<kBf16>, CutStrips<kI8>},
    .epilogue = {Epilogue<kF32>, Epilogue<kF16>, Epilogue<kBf16>, nullptr, Epilogue<kI32>},
};

const CopyOps* GetCopyOps() { return &kOps; }

}  // namespace

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetCopyOps);
const CopyOps& CopyOpsForHost() { return *HWY_DYNAMIC_DISPATCH(GetCopyOps)(); }

std::string HighwayVersion() {
  return std::to_string(HWY_MAJOR) + "." + std::to_string(HWY_MINOR) + "." +
         std::to_string(HWY_PATCH);
}

}  // namespace tiletune::cpu
#endif
