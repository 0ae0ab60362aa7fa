// Moving operands into the strip micro-kernels' layouts, and weights back out of theirs.

// clang-format off
#include "kernels/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/strip_copy_ops.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include <algorithm>

#include "hwy/highway.h"
#include "kernels/cpu/simd/arithmetic-inl.h"
#include "kernels/cpu/simd/strip_ops.h"
#include "kernels/cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tiletune::cpu::HWY_NAMESPACE {
namespace {

// NOLINTBEGIN(modernize-avoid-c-style-cast): the check takes a template's argument for a cast.
template <Element E>
constexpr int64_t kBytes = sizeof(Raw<E>);

// An element as an unsigned integer.
template <Element E>
using Bits = hwy::UnsignedFromSize<sizeof(Raw<E>)>;

// What turns an element into the form that a strip holds, and back, by exclusive or.
template <Element E>
constexpr Bits<E> kFlip = E == kI8 ? kByteOffset : 0;
template <Element E>
constexpr uint32_t kWordFlip = kFlip<E> * 0x01010101U;
// NOLINTEND(modernize-avoid-c-style-cast)

template <Element E>
HWY_INLINE void CopyFlipped(const std::byte* from, std::byte* to) {
  Bits<E> bits = 0;
  std::memcpy(&bits, from, sizeof(bits));
  bits ^= kFlip<E>;
  std::memcpy(to, &bits, sizeof(bits));
}

// Where an element lies in its strip, in bytes.
template <Element E>
constexpr int64_t PlaceInStrip(int64_t k, int64_t column) {
  return k / StepDepth(E) * StepBytes(E) + (column * StepDepth(E) + k % StepDepth(E)) * kBytes<E>;
}

// Copies one row of A as it is, and pads it with zeros to `padded` elements.
template <Element E>
void CopyRow(const Region& from, bool transposed, int64_t row, int64_t padded, std::byte* to) {
  const int64_t depth = transposed ? from.rows : from.columns;
  if (transposed) {
    for (int64_t k = 0; k < depth; ++k)
      std::memcpy(to + k * kBytes<E>, from.data + (k * from.stride + row) * kBytes<E>, kBytes<E>);
  } else {
    std::memcpy(to, from.data + row * from.stride * kBytes<E>, depth * kBytes<E>);
  }
  std::memset(to + depth * kBytes<E>, 0, (padded - depth) * kBytes<E>);
}

// Calls step(d, index) for whole vectors of `count` words, and then for single words.
template <class Step>
HWY_INLINE void ForEachWords(int64_t count, Step step) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) step(Ints(), i);
  for (; i < count; ++i) step(hn::CappedTag<int32_t, 1>(), i);
}

// Where a row's sums start, so that the offset of B's bytes cancels. Like the sums, it wraps
// around. `count` is even.
int32_t RowStart(const int32_t* words, int64_t count) {
  const auto* const bytes = reinterpret_cast<const uint8_t*>(words);
  int64_t i = 0;
  uint32_t sum = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Repartition<uint8_t, Floats> d;
  const hn::Repartition<uint64_t, Floats> wide;
  auto sums = hn::Zero(wide);
  for (; i + kLanes <= count; i += kLanes)
    sums = hn::Add(sums, hn::SumsOf8(hn::Xor(hn::LoadU(d, bytes + 4 * i), hn::Set(d, 0x80))));
  sum = hn::GetLane(hn::SumOfLanes(wide, sums));
#endif
  for (i *= 4; i < 4 * count; ++i) sum += bytes[i] ^ 0x80U;
  return static_cast<int32_t>(0U - (sum - 0x80U * static_cast<uint32_t>(4 * count)) * kByteOffset);
}

#if TILETUNE_AVX
// For each group of four in a vector of a row, the larger of its positive and negative sums.
HWY_INLINE auto SumsOfFour(const int8_t* from) {
  const hn::Repartition<int8_t, Floats> d;
  const hn::Repartition<int16_t, Floats> pairs;
  const auto add_up = [&](auto magnitudes) HWY_ATTR {
    const auto both = hn::BitCast(hn::RebindToUnsigned<decltype(pairs)>(), magnitudes);
    const auto two =
        hn::BitCast(pairs, hn::Add(hn::ShiftRight<8>(both),
                                   hn::And(both, hn::Set(hn::DFromV<decltype(both)>(), 0xFF))));
    return hn::Add(two, hn::BitCast(pairs, hn::Shuffle2301(hn::BitCast(Ints(), two))));
  };
  const auto values = hn::LoadU(d, from);
  const auto positive = hn::Max(values, hn::Zero(d));
  return hn::Max(add_up(positive), add_up(hn::Sub(positive, values)));
}

bool AreBounded(const Region& rows) {
  constexpr int64_t kInAVector = kLanes * kFloatBytes;
  const hn::Repartition<int16_t, Floats> pairs;
  const int64_t whole = RoundDown(rows.columns, kInAVector);
  for (int64_t row = 0; row < rows.rows; ++row) {
    const int8_t* const values = Typed<kI8>(rows.data) + row * rows.stride;
    auto largest = hn::Zero(pairs);
    for (int64_t i = 0; i < whole; i += kInAVector)
      largest = hn::Max(largest, SumsOfFour(values + i));
    if (whole < rows.columns) {
      std::array<int8_t, kInAVector> padded{};
      std::memcpy(padded.data(), values + whole, rows.columns - whole);
      largest = hn::Max(largest, SumsOfFour(padded.data()));
    }
    if (!hn::AllFalse(pairs, hn::Gt(largest, hn::Set(pairs, kBoundOfFour)))) return false;
  }
  return true;
}
#endif

// Widens words of four i8 into their parts. `to` may overlap `words` if it ends no later.
void WidenBytes(const int32_t* words, int64_t count, int32_t* to) {
  ForEachWords(count, [&](auto d, int64_t i) HWY_ATTR {
    const auto w = hn::LoadU(d, words + i);
#if TILETUNE_AVX
    const hn::Repartition<int16_t, decltype(d)> halves;
    const auto both = hn::BitCast(halves, w);
    hn::StoreInterleaved2(hn::BitCast(d, hn::ShiftRight<8>(hn::ShiftLeft<8>(both))),
                          hn::BitCast(d, hn::ShiftRight<8>(both)), d, to + 2 * i);
#else
    hn::StoreInterleaved4(SignedByte<0>(w), SignedByte<1>(w), SignedByte<2>(w), SignedByte<3>(w), d,
                          to + 4 * i);
#endif
  });
}

template <Element E>
void LoadRows(Arithmetic arithmetic, const Region& from, bool transposed, float* to,
              int64_t to_stride, int32_t* row_starts) {
  const int64_t rows = transposed ? from.columns : from.rows;
  const int64_t depth = transposed ? from.rows : from.columns;
  const int64_t padded = RoundUp(depth, kStripDepthUnit);
  const bool to_floats = arithmetic == kWidening && E != kI8;
  if (to_floats)
    (transposed ? CopyOpsForHost().transpose : CopyOpsForHost().widen)[E](from, to, to_stride);
  for (int64_t row = 0; row < rows; ++row, to += to_stride) {
    if (to_floats) {
      std::fill(to + depth, to + padded, 0.0F);
      continue;
    }
    // Bytes that are to be widened go to the end of their row first.
    const int64_t steps = padded / StepDepth(E);
    auto* const start = reinterpret_cast<int32_t*>(to);
    int32_t* const words = start + (PartsOf(arithmetic, E) - 1) * steps;
    CopyRow<E>(from, transposed, row, padded, reinterpret_cast<std::byte*>(words));
    if (E == kI8 && kByteOffset != 0) row_starts[row] = RowStart(words, steps);
    if (arithmetic == kWidening) WidenBytes(words, steps, start);
  }
}

// Packs one step of a strip from a B whose rows run along N.
template <Element E>
HWY_INLINE void InterleaveStep(const Bits<E>* from, int64_t stride, std::byte* step) {
  const hn::CappedTag<Bits<E>, kStripColumns> d;
  constexpr int64_t kColumns = hn::MaxLanes(decltype(d)());
  auto* const to = reinterpret_cast<Bits<E>*>(step);
  for (int64_t column = 0; column < kStripColumns; column += kColumns) {
    const auto row = [&](int64_t i) HWY_ATTR {
      return hn::Xor(hn::LoadU(d, from + i * stride + column), hn::Set(d, kFlip<E>));
    };
    if constexpr (StepDepth(E) == 4) {
      hn::StoreInterleaved4(row(0), row(1), row(2), row(3), d, to + 4 * column);
    } else if constexpr (StepDepth(E) == 2) {
      hn::StoreInterleaved2(row(0), row(1), d, to + 2 * column);
    } else {
      hn::StoreU(row(0), d, to + column);
    }
  }
}

#if TILETUNE_AVX
// The strips whose columns fill one vector of a row of B.
template <Element E>
constexpr int64_t kStripsAtOnce = std::max<int64_t>(kLanes * StepDepth(E) / kStripColumns, 1);

// Packs one step of that many strips. x86 interleaves only within 128 bits, so each row's words are
// first dealt out such that every result holds neighbouring columns.
template <Element E>
HWY_INLINE void InterleaveStrips(const Bits<E>* from, int64_t stride, std::byte* step,
                                 int64_t strip_bytes) {
  constexpr int kRun = 4 / StepDepth(E);
  static constexpr auto kOrder = [] {
    std::array<int32_t, kLanes> order{};
    for (int i = 0; i < kLanes; ++i)
      order[i] = (i % 4 / kRun * kLanes / 4 + i / 4) * kRun + i % kRun;
    return order;
  }();
  const hn::Repartition<Bits<E>, Floats> d;
  const auto row = [&](int64_t i) HWY_ATTR {
    const auto words = hn::BitCast(Words(), hn::LoadU(d, from + i * stride));
    const auto dealt = hn::TableLookupLanes(words, hn::SetTableIndices(Words(), kOrder.data()));
    return hn::BitCast(d, hn::Xor(dealt, hn::Set(Words(), kWordFlip<E>)));
  };
  const auto store = [&](int64_t i, auto words) HWY_ATTR {
    const int64_t column = i * kLanes;
    auto* const to = reinterpret_cast<float*>(step + column / kStripColumns * strip_bytes);
    Store<kF32>(hn::BitCast(Floats(), words), to + column % kStripColumns);
  };
  const auto low = hn::InterleaveLower(d, row(0), row(1));
  const auto high = hn::InterleaveUpper(d, row(0), row(1));
  if constexpr (E == kBf16) {
    store(0, low);
    store(1, high);
  } else {
    const hn::Repartition<uint16_t, Floats> pairs;
    const auto next_low = hn::BitCast(pairs, hn::InterleaveLower(d, row(2), row(3)));
    const auto next_high = hn::BitCast(pairs, hn::InterleaveUpper(d, row(2), row(3)));
    store(0, hn::InterleaveLower(pairs, hn::BitCast(pairs, low), next_low));
    store(1, hn::InterleaveUpper(pairs, hn::BitCast(pairs, low), next_low));
    store(2, hn::InterleaveLower(pairs, hn::BitCast(pairs, high), next_high));
    store(3, hn::InterleaveUpper(pairs, hn::BitCast(pairs, high), next_high));
  }
}
#endif

// Packs the whole strips of a B whose rows run along N, as far along K as whole units go. Returns
// the depth that it did.
template <Element E>
int64_t InterleaveRows(const Region& region, std::byte* to, int64_t strip_bytes) {
  const Region from = region;
  const int64_t depth = RoundDown(from.rows, kStripDepthUnit);
  const int64_t strips = from.columns / kStripColumns;
  // Each row being copied is a stream for the hardware prefetcher, which follows only a few well.
  for (int64_t k = 0; k < depth; k += kStripDepthUnit) {
    const auto* const rows = reinterpret_cast<const Bits<E>*>(from.data) + k * from.stride;
    int64_t strip = 0;
#if TILETUNE_AVX
    if constexpr (StepDepth(E) > 1) {
      for (; strip + kStripsAtOnce<E> <= strips; strip += kStripsAtOnce<E>) {
        for (int64_t i = 0; i < kStripDepthUnit; i += StepDepth(E)) {
          InterleaveStrips<E>(rows + i * from.stride + strip * kStripColumns, from.stride,
                              to + strip * strip_bytes + PlaceInStrip<E>(k + i, 0), strip_bytes);
        }
      }
    }
#endif
    for (; strip < strips; ++strip) {
      std::byte* const steps = to + strip * strip_bytes + PlaceInStrip<E>(k, 0);
      for (int64_t i = 0; i < kStripDepthUnit; i += StepDepth(E)) {
        InterleaveStep<E>(rows + i * from.stride + strip * kStripColumns, from.stride,
                          steps + PlaceInStrip<E>(i, 0));
      }
    }
  }
  return depth;
}

#if HWY_TARGET != HWY_SCALAR
// Makes a multiple of four steps of a whole strip, from columns of any alignment that lie `stride`
// bytes apart. Those may share a cache set, so a few at a time are read to the end of a cache line.
template <Element E>
void TransposeStrip(const std::byte* from, int64_t stride, int64_t steps, float* to) {
  for (int64_t line = 0; line < steps; line += kLineFloats) {
    for (int64_t column = 0; column < kStripColumns; column += kLanes) {
      for (int64_t step = line; step < std::min(line + kLineFloats, steps); step += 4) {
        const auto* const words =
            reinterpret_cast<const uint8_t*>(from) + column * stride + step * kFloatBytes;
        const auto load = [&](int i) HWY_ATTR {
          return hn::BitCast(Words(), LoadRuns<16>(hn::Repartition<uint8_t, Floats>(),
                                                   words + i * stride, 4 * stride));
        };
        TransposeQuads(Words(), load, [&](int i, auto quads) HWY_ATTR {
          if constexpr (kFlip<E> != 0) quads = hn::Xor(quads, hn::Set(Words(), kWordFlip<E>));
          Store<kF32>(hn::BitCast(Floats(), quads), to + (step + i) * kStripColumns + column);
        });
      }
    }
  }
}
#endif

// Packs whole steps of a strip from a B whose rows run along K, as a transposition of words.
// Returns the depth that it did.
template <Element E>
int64_t TransposeWords(const Region& from, std::byte* strip) {
#if HWY_TARGET != HWY_SCALAR
  if (E != kF16 && from.rows == kStripColumns) {
    const int64_t fours = RoundDown(from.columns / StepDepth(E), 4);
    TransposeStrip<E>(from.data, from.stride * kBytes<E>, fours, Typed<kF32>(strip));
    return fours * StepDepth(E);
  }
#endif
  if (E == kF16 || from.stride % StepDepth(E) != 0 ||
      reinterpret_cast<uintptr_t>(from.data) % kFloatBytes != 0) {
    return 0;
  }
  const int64_t steps = from.columns / StepDepth(E);
  auto* const words = reinterpret_cast<float*>(strip);
  CopyOpsForHost().transpose[kF32]({.data = from.data,
                                    .stride = from.stride / StepDepth(E),
                                    .rows = from.rows,
                                    .columns = steps},
                                   words, kStripColumns);
  if constexpr (kFlip<E> != 0) {
    const Vector flip = hn::BitCast(Floats(), hn::Set(Words(), kWordFlip<E>));
    for (int64_t i = 0; i < steps * kStripColumns; i += kLanes)
      Store<kF32>(hn::Xor(Load<kF32>(words + i), flip), words + i);
  }
  return steps * StepDepth(E);
}

// Copies steps of K into a strip one element at a time, where no vector can do it.
template <Element E>
void CopySingly(const Region& part, bool transposed, int64_t first_k, int64_t last_k,
                std::byte* strip) {
  const int64_t k_step = (transposed ? 1 : part.stride) * kBytes<E>;
  const int64_t column_step = (transposed ? part.stride : 1) * kBytes<E>;
  for (int64_t k = first_k; k < last_k; ++k) {
    for (int64_t column = 0; column < part.rows; ++column) {
      CopyFlipped<E>(part.data + k * k_step + column * column_step,
                     strip + PlaceInStrip<E>(k, column));
    }
  }
}

template <Element E>
void Pack(const Region& from, bool transposed, std::byte* to, int64_t strip_bytes) {
  const int64_t depth = transposed ? from.columns : from.rows;
  const int64_t columns = transposed ? from.rows : from.columns;
  const int64_t column_step = (transposed ? from.stride : 1) * kBytes<E>;
  const int64_t interleaved = transposed ? 0 : InterleaveRows<E>(from, to, strip_bytes);
  for (int64_t first = 0; first < columns; first += kStripColumns) {
    std::byte* const strip = to + first / kStripColumns * strip_bytes;
    const Region part = {.data = from.data + first * column_step,
                         .stride = from.stride,
                         .rows = std::min(kStripColumns, columns - first),
                         .columns = depth};
    const bool whole = part.rows == kStripColumns;
    const int64_t padding = whole ? PlaceInStrip<E>(RoundDown(depth, StepDepth(E)), 0) : 0;
    if (const int64_t bytes = StripBytes(E, depth) - padding; bytes > 0)
      std::memset(strip + padding, E == kI8 ? kByteOffset : 0, bytes);
    const int64_t done = transposed ? TransposeWords<E>(part, strip) : whole ? interleaved : 0;
    CopySingly<E>(part, transposed, done, depth, strip);
  }
}

template <Element E>
void Unpack(const std::byte* from, int64_t strip_bytes, const Region& shape, bool transposed,
            std::byte* to) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t i = 0; i < shape.columns; ++i) {
      const int64_t column = transposed ? row : i;
      const std::byte* strip = from + column / kStripColumns * strip_bytes;
      CopyFlipped<E>(strip + PlaceInStrip<E>(transposed ? i : row, column % kStripColumns),
                     to + (row * shape.stride + i) * kBytes<E>);
    }
  }
}

constexpr StripCopyOps kOps = {
    .load_rows = {LoadRows<kF32>, LoadRows<kF16>, LoadRows<kBf16>, LoadRows<kI8>},
#if TILETUNE_AVX
    .are_bounded = AreBounded,
#endif
    .pack = {Pack<kF32>, Pack<kF16>, Pack<kBf16>, Pack<kI8>},
    .unpack = {Unpack<kF32>, Unpack<kF16>, Unpack<kBf16>, Unpack<kI8>},
};

const StripCopyOps* GetStripCopyOps() { return &kOps; }

}  // namespace
}  // namespace tiletune::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tiletune::cpu {

HWY_EXPORT(GetStripCopyOps);
const StripCopyOps& StripCopyOpsForHost() { return *HWY_DYNAMIC_DISPATCH(GetStripCopyOps)(); }

}  // namespace tiletune::cpu
#endif
