// The passes that the softmax templates are made of, along rows and down columns.

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/softmax_ops.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include <algorithm>
#include <limits>

#include "hwy/highway.h"
#include "kernels/cpu/simd/exp-inl.h"
#include "kernels/cpu/simd/lanes-inl.h"
#include "kernels/cpu/simd/ops.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

// The lowest finite float stands for the maximum of a fully masked line, so that x - max is -inf
// and not NaN.
constexpr float kLowest = std::numeric_limits<float>::lowest();

// The rows of a strip that a column pass reads together. More rows would evict each other from the
// cache when the stride is a power of two.
constexpr int64_t kRowsAtOnce = 4;

HWY_INLINE void Prefetch(const void* x, int64_t ahead) {
  __builtin_prefetch(static_cast<const std::byte*>(x) + ahead, 0, 2);
}

// A fully masked line has a sum of zero, and is scaled by `masked`.
HWY_INLINE Vector Reciprocal(Vector sum, float masked) {
  const Floats d;
  return hn::IfThenElse(hn::Eq(sum, hn::Zero(d)), hn::Set(d, masked),
                        hn::Div(hn::Set(d, 1.0F), sum));
}

// y[i] = compute(i, extent), for y of any length. A ragged end is an overlapping vector, computed
// first because y may be what `compute` reads.
template <Element E, class Compute>
HWY_INLINE void WriteRow(int64_t n, Raw<E>* y, Compute compute) {
  if (n < kLanes) return Store<E>(compute(0, Part{n}), y, Part{n});
  const int64_t last = n - kLanes;
  const Vector end = compute(last, Whole{});
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < last; i += kLanes) {
    Store<E>(compute(i, Whole{}), y + i);
  }
  Store<E>(end, y + last);
}

template <Element E>
float RowMax(const std::byte* data, int64_t n) {
  const Floats d;
  const Raw<E>* x = Typed<E>(data);
  Vector max0 = n < kLanes
                    ? hn::IfThenElse(hn::FirstN(d, n), Load<E>(x, Part{n}), hn::Set(d, kLowest))
                    : Load<E>(x + n - kLanes);
  Vector max1 = hn::Set(d, kLowest);
  Vector max2 = max1;
  Vector max3 = max1;
  int64_t i = 0;
  for (; i + 4 * kLanes <= n; i += 4 * kLanes) {
    max0 = hn::Max(max0, Load<E>(x + i));
    max1 = hn::Max(max1, Load<E>(x + i + kLanes));
    max2 = hn::Max(max2, Load<E>(x + i + 2 * kLanes));
    max3 = hn::Max(max3, Load<E>(x + i + 3 * kLanes));
  }
  for (; i + kLanes <= n; i += kLanes) max0 = hn::Max(max0, Load<E>(x + i));
  const Vector max = hn::Max(hn::Max(max0, max1), hn::Max(max2, max3));
  return std::max(kLowest, hn::GetLane(hn::MaxOfLanes(d, max)));
}

template <Element E>
double RowExpSum(const std::byte* data, int64_t n, float row_max, float* exps, int64_t ahead) {
  const Floats d;
  const Raw<E>* x = Typed<E>(data);
  const Vector max = hn::Set(d, row_max);
  const auto step = [&](int64_t i, auto extent) HWY_ATTR {
    const Vector value = Exp(hn::Sub(Load<E>(x + i, extent), max));
    if (exps != nullptr) Store<kF32>(value, exps + i, extent);
    return value;
  };
  if (n < kLanes) return SumOfLanes(hn::IfThenElseZero(hn::FirstN(d, n), step(0, Part{n})));

  // Runs are summed in f32 and their totals in double, so the error does not grow with n. Longer
  // runs would add up the lanes less often, but gather more rounding error.
  constexpr int64_t kRun = 128 * kLanes;
  const int64_t whole = n - n % kLanes;
  double total = 0;
  Vector sum = hn::Zero(d);
  if (whole < n)
    sum = hn::IfThenZeroElse(hn::FirstN(d, whole + kLanes - n), step(n - kLanes, Whole{}));
  for (int64_t i = 0; i < whole; sum = hn::Zero(d)) {
    const int64_t end = std::min(whole, i + kRun);
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      TILETUNE_UNROLL
      for (int64_t line = 0; line < 4 * kLanes; line += kLineFloats) Prefetch(x + i + line, ahead);
      const Vector first = hn::Add(step(i, Whole{}), step(i + kLanes, Whole{}));
      const Vector second = hn::Add(step(i + 2 * kLanes, Whole{}), step(i + 3 * kLanes, Whole{}));
      sum = hn::Add(sum, hn::Add(first, second));
    }
    for (; i < end; i += kLanes) {
      Prefetch(x + i, ahead);
      sum = hn::Add(sum, step(i, Whole{}));
    }
    total += SumOfLanes(sum);
  }
  return total;
}

template <Element Out>
void RowScale(const float* exps, int64_t n, float row_scale, std::byte* y) {
  const Vector scale = hn::Set(Floats(), row_scale);
  WriteRow<Out>(n, Typed<Out>(y), [&](int64_t i, auto extent) HWY_ATTR {
    return hn::Mul(Load<kF32>(exps + i, extent), scale);
  });
}

template <Element E, Element Out>
void RowExpScale(const std::byte* x, int64_t n, float row_max, float row_scale, std::byte* y) {
  const Vector max = hn::Set(Floats(), row_max);
  const Vector scale = hn::Set(Floats(), row_scale);
  WriteRow<Out>(n, Typed<Out>(y), [&](int64_t i, auto extent) HWY_ATTR {
    return hn::Mul(Exp(hn::Sub(Load<E>(Typed<E>(x) + i, extent), max)), scale);
  });
}

// Calls step(first_row, last_row, column, extent) for each vector of columns, in each group of
// kRowsAtOnce rows.
template <class Step>
HWY_INLINE void ForEachColumnPiece(const Region& region, Step step) {
  for (int64_t first = 0; first < region.rows; first += kRowsAtOnce) {
    const int64_t last = std::min(first + kRowsAtOnce, region.rows);
    ForEachVector(region.columns,
                  [&](int64_t column, auto extent) HWY_ATTR { step(first, last, column, extent); });
  }
}

template <Element E>
void ColumnMax(const Region& region, float* maxima) {
  const Region x = region;
  ForEachColumnPiece(x, [&](int64_t first, int64_t last, int64_t column, auto extent) HWY_ATTR {
    Vector max = Load<kF32>(maxima + column);
    for (int64_t row = first; row < last; ++row) {
      max = hn::Max(Load<E>(Typed<E>(x.data) + row * x.stride + column, extent), max);
    }
    Store<kF32>(max, maxima + column);
  });
}

template <Element E>
void ColumnExpSum(const Region& region, const ColumnState& columns, float* exps,
                  int64_t exps_stride, int64_t ahead) {
  const Region x = region;
  const ColumnState state = columns;
  ForEachColumnPiece(x, [&](int64_t first, int64_t last, int64_t column, auto extent) HWY_ATTR {
    const Vector max = Load<kF32>(state.max + column);
    Vector added = hn::Neg(Load<kF32>(state.sum_error + column));
    for (int64_t row = first; row < last; ++row) {
      const Raw<E>* source = Typed<E>(x.data) + row * x.stride + column;
      Prefetch(source, ahead);
      const Vector value = Exp(hn::Sub(Load<E>(source, extent), max));
      if (exps != nullptr) Store<kF32>(value, exps + row * exps_stride + column, extent);
      added = hn::Add(added, value);
    }
    const Vector before = Load<kF32>(state.sum + column);
    const Vector after = hn::Add(before, added);
    Store<kF32>(after, state.sum + column);
    Store<kF32>(hn::Sub(hn::Sub(after, before), added), state.sum_error + column);
  });
}

template <Element Out>
void ColumnScale(const Region& region, const float* scales, std::byte* y, int64_t y_stride) {
  const Region exps = region;
  for (int64_t row = 0; row < exps.rows; ++row) {
    const float* source = Typed<kF32>(exps.data) + row * exps.stride;
    WriteRow<Out>(exps.columns, Typed<Out>(y) + row * y_stride,
                  [&](int64_t i, auto extent) HWY_ATTR {
                    return hn::Mul(Load<kF32>(source + i, extent), Load<kF32>(scales + i));
                  });
  }
}

template <Element E, Element Out>
void ColumnExpScale(const Region& region, const float* maxima, const float* scales, std::byte* y) {
  const Region x = region;
  for (int64_t row = 0; row < x.rows; ++row) {
    const Raw<E>* source = Typed<E>(x.data) + row * x.stride;
    WriteRow<Out>(x.columns, Typed<Out>(y) + row * x.stride, [&](int64_t i, auto extent) HWY_ATTR {
      const Vector shifted = hn::Sub(Load<E>(source + i, extent), Load<kF32>(maxima + i));
      return hn::Mul(Exp(shifted), Load<kF32>(scales + i));
    });
  }
}

void ShortColumns(float* x, int64_t stride, int64_t rows, int64_t columns, const std::byte* next,
                  int64_t element_bytes, float masked) {
  const Floats d;
  // Two vectors of columns are computed together, so that their chains of dependent steps overlap.
  for (int64_t column = 0; column < columns; column += 2 * kLanes) {
    float* const left = x + column;
    float* const right = column + kLanes < columns ? left + kLanes : left;
    const int64_t end = rows * stride;
    Vector left_max = hn::Set(d, kLowest);
    Vector right_max = left_max;
    for (int64_t i = 0; i < end; i += stride) {
      left_max = hn::Max(Load<kF32>(left + i), left_max);
      right_max = hn::Max(Load<kF32>(right + i), right_max);
    }
    Vector left_sum = hn::Zero(d);
    Vector right_sum = left_sum;
    for (int64_t i = 0; i < end; i += stride, next += 2 * kLanes * element_bytes) {
      Prefetch(next, 0);
      if constexpr (kLanes == kLineFloats) Prefetch(next, kLanes * element_bytes);
      const Vector left_exp = Exp(hn::Sub(Load<kF32>(left + i), left_max));
      const Vector right_exp = Exp(hn::Sub(Load<kF32>(right + i), right_max));
      Store<kF32>(left_exp, left + i);
      Store<kF32>(right_exp, right + i);
      left_sum = hn::Add(left_sum, left_exp);
      right_sum = hn::Add(right_sum, right_exp);
    }
    const Vector left_scale = Reciprocal(left_sum, masked);
    const Vector right_scale = Reciprocal(right_sum, masked);
    for (int64_t i = 0; i < end; i += stride) {
      const Vector right_value = hn::Mul(Load<kF32>(right + i), right_scale);
      Store<kF32>(hn::Mul(Load<kF32>(left + i), left_scale), left + i);
      Store<kF32>(right_value, right + i);
    }
  }
}

void ResetColumns(const ColumnState& state, int64_t columns) {
  for (int64_t i = 0; i < columns; i += kLanes) {
    Store<kF32>(hn::Set(Floats(), kLowest), state.max + i);
    Store<kF32>(hn::Zero(Floats()), state.sum + i);
    Store<kF32>(hn::Zero(Floats()), state.sum_error + i);
  }
}

void RaiseMax(const ColumnState& state, const float* new_max, int64_t columns) {
  for (int64_t i = 0; i < columns; i += kLanes) {
    const Vector max = Load<kF32>(new_max + i);
    const Vector factor = Exp(hn::Sub(Load<kF32>(state.max + i), max));
    Store<kF32>(max, state.max + i);
    Store<kF32>(hn::Mul(Load<kF32>(state.sum + i), factor), state.sum + i);
    Store<kF32>(hn::Mul(Load<kF32>(state.sum_error + i), factor), state.sum_error + i);
  }
}

void InvertSums(const ColumnState& state, int64_t columns, float masked) {
  for (int64_t i = 0; i < columns; i += kLanes) {
    Store<kF32>(Reciprocal(Load<kF32>(state.sum + i), masked), state.sum + i);
  }
}

template <Element E>
constexpr void AddElement(SoftmaxOps& ops) {
  ops.row_max[E] = RowMax<E>;
  ops.row_exp_sum[E] = RowExpSum<E>;
  ops.column_max[E] = ColumnMax<E>;
  ops.column_exp_sum[E] = ColumnExpSum<E>;
  ops.row_scale[E] = RowScale<E>;
  ops.column_scale[E] = ColumnScale<E>;
  ops.row_exp_scale[E] = {RowExpScale<E, kF32>, RowExpScale<E, kF16>, RowExpScale<E, kBf16>};
  ops.column_exp_scale[E] = {ColumnExpScale<E, kF32>, ColumnExpScale<E, kF16>,
                             ColumnExpScale<E, kBf16>};
}

constexpr SoftmaxOps MakeOps() {
  SoftmaxOps ops{};
  AddElement<kF32>(ops);
  AddElement<kF16>(ops);
  AddElement<kBf16>(ops);
  ops.short_columns = ShortColumns;
  ops.reset_columns = ResetColumns;
  ops.raise_max = RaiseMax;
  ops.invert_sums = InvertSums;
  return ops;
}

constexpr SoftmaxOps kOps = MakeOps();

const SoftmaxOps* GetSoftmaxOps() { return &kOps; }

}  // namespace

}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetSoftmaxOps);
const SoftmaxOps& SoftmaxOpsForHost() { return *HWY_DYNAMIC_DISPATCH(GetSoftmaxOps)(); }

}  // namespace tiletune::cpu
#endif
