// A stand-in for the part of Ascend C that our kernels use, written from the vendor's manual. The
// stand-in runs instructions in order, and so finds wrong arithmetic and overflows but no races
// between pipes.
#pragma once

#include <functional>
#include <type_traits>

#include "tensors.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the language's own words.
#ifdef __CUDA__
// Clang's CUDA mode then finds any call from a kernel to a function that lacks __aicore__.
#define __global__ __attribute__((device))
#define __aicore__ __attribute__((device))
#else
#define __global__
#define __aicore__
#endif
#define __gm__
#define __cube__
#define __vector__
#define __mix__(cubes, vectors)
// NOLINTEND(bugprone-reserved-identifier)
#define GM_ADDR uint8_t*
#define ASCEND_IS_AIC (standin::this_core.is_cube)
#define ASCEND_IS_AIV (!standin::this_core.is_cube)

enum pipe_t { PIPE_V, PIPE_MTE2, PIPE_FIX };

namespace AscendC {

inline int64_t GetBlockIdx() { return standin::this_core.index; }
inline int64_t GetBlockNum() { return standin::this_core.blocks; }
inline int64_t GetSubBlockIdx() { return standin::this_core.place() % 2; }

template <pipe_t kPipe>
void PipeBarrier() {}

template <uint8_t kMode, pipe_t kPipe>
void CrossCoreSetFlag(uint16_t flag) {
  static_assert(kMode == 2);
  standin::this_core.group->Set(standin::this_core.place(), flag);
}

template <uint8_t kMode, pipe_t kPipe>
void CrossCoreWaitFlag(uint16_t flag) {
  standin::this_core.group->Wait(standin::this_core.place(), flag);
}

// Integers wrap, as on the device, where unused lanes hold anything.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, T>;

template <typename To, typename From, typename Function>
void Map(const LocalTensor<To>& to, const LocalTensor<From>& from, int32_t count,
         Function function) {
  const From* in = from.Use(count);
  To* out = to.Use(count);
  for (int32_t i = 0; i < count; ++i)
    out[i] = static_cast<To>(function(static_cast<Wide<From>>(in[i])));
}

template <typename T, typename Function>
void Zip(const LocalTensor<T>& to, const LocalTensor<T>& a, const LocalTensor<T>& b, int32_t count,
         Function function) {
  static_assert(sizeof(T) == 4);
  const T* other = b.Use(count);
  Map(to, a, count, [&](Wide<T> x) { return function(x, static_cast<Wide<T>>(*other++)); });
}

using Floats = LocalTensor<float>;

template <typename T>
void Add(const LocalTensor<T>& to, const LocalTensor<T>& a, const LocalTensor<T>& b,
         int32_t count) {
  Zip(to, a, b, count, std::plus());
}
inline void Sub(const Floats& to, const Floats& a, const Floats& b, int32_t count) {
  Zip(to, a, b, count, std::minus());
}
inline void Mul(const Floats& to, const Floats& a, const Floats& b, int32_t count) {
  Zip(to, a, b, count, std::multiplies());
}
inline void Div(const Floats& to, const Floats& a, const Floats& b, int32_t count) {
  Zip(to, a, b, count, std::divides());
}
inline void Max(const Floats& to, const Floats& a, const Floats& b, int32_t count) {
  Zip(to, a, b, count, [](float x, float y) { return std::max(x, y); });
}

template <typename T>
void Adds(const LocalTensor<T>& to, const LocalTensor<T>& from, T scalar, int32_t count) {
  Map(to, from, count, [&](Wide<T> x) { return x + scalar; });
}
template <typename T>
void Muls(const LocalTensor<T>& to, const LocalTensor<T>& from, T scalar, int32_t count) {
  Map(to, from, count, [&](Wide<T> x) { return x * scalar; });
}
template <typename T>
void Maxs(const LocalTensor<T>& to, const LocalTensor<T>& from, T scalar, int32_t count) {
  Map(to, from, count, [&](Wide<T> x) { return std::max<Wide<T>>(x, scalar); });
}
template <typename T>
void Relu(const LocalTensor<T>& to, const LocalTensor<T>& from, int32_t count) {
  Maxs(to, from, T{0}, count);
}
inline void LeakyRelu(const Floats& to, const Floats& from, float slope, int32_t count) {
  Map(to, from, count, [&](float x) { return x > 0 ? x : x * slope; });
}
inline void Exp(const Floats& to, const Floats& from, int32_t count) {
  Map(to, from, count, [](float x) { return std::exp(x); });
}
inline void Duplicate(const Floats& to, float value, int32_t count) {
  std::fill_n(to.Use(count), count, value);
}
template <typename T>
void CreateVecIndex(const LocalTensor<T>& to, T first, int32_t count) {
  Map(to, to, count, [&](Wide<T> /*old*/) { return first++; });
}

enum class RoundMode { CAST_NONE, CAST_RINT, CAST_FLOOR };

template <typename To, typename From>
void Cast(const LocalTensor<To>& to, const LocalTensor<From>& from, RoundMode mode, int32_t count) {
  static_assert(std::is_same_v<To, float> != std::is_same_v<From, float>);
  // Only a widening cast goes without rounding on every SoC.
  Require((mode == RoundMode::CAST_NONE) == (sizeof(To) > sizeof(From)), "a cast lacks that mode");
  Map(to, from, count, [&](From x) {
    return mode == RoundMode::CAST_FLOOR ? std::floor(static_cast<float>(x))
                                         : static_cast<float>(x);
  });
}

inline void Gather(const Floats& to, const Floats& from, const LocalTensor<uint32_t>& offsets,
                   uint32_t base, int32_t count) {
  Require(count < 16384 && to.Use(1) != from.Use(1), "a gather is too long, or in place");
  Map(to, offsets, count, [&](int64_t offset) {
    Require(offset % 4 == 0, "a gather's offset is not aligned");
    return *from[(base + offset) / 4].Use(1, 4);
  });
}

// Strides count blocks of eight floats.
struct BinaryRepeatParams {
  BinaryRepeatParams(uint8_t to_block, uint8_t a_block, uint8_t b_block, uint8_t to_repeat,
                     uint8_t a_repeat, uint8_t b_repeat)
      : block{to_block, a_block, b_block}, repeat{to_repeat, a_repeat, b_repeat} {}

  std::array<int64_t, 3> block, repeat;
};

template <typename Function>
void Repeat(const std::array<Floats, 3>& operands, uint64_t mask, uint8_t repeats,
            const BinaryRepeatParams& strides, Function function) {
  Require(mask >= 1 && mask <= 64 && repeats > 0, "a mask or a repeat count is out of range");
  const auto lanes = static_cast<int32_t>(mask);
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (int32_t block = 0; block * 8 < lanes; ++block) {
      const auto at = [&](int i) {
        return operands[i][8 * (repeat * strides.repeat[i] + block * strides.block[i])];
      };
      Zip(at(0), at(1), at(2), std::min(8, lanes - block * 8), function);
    }
  }
}

inline void Sub(const Floats& to, const Floats& a, const Floats& b, uint64_t mask, uint8_t repeats,
                const BinaryRepeatParams& strides) {
  Repeat({to, a, b}, mask, repeats, strides, std::minus());
}
inline void Mul(const Floats& to, const Floats& a, const Floats& b, uint64_t mask, uint8_t repeats,
                const BinaryRepeatParams& strides) {
  Repeat({to, a, b}, mask, repeats, strides, std::multiplies());
}

struct BrcbRepeatParams {
  BrcbRepeatParams(uint16_t block, uint16_t repeat) {
    Require(block == 1 && repeat == 8, "the stand-in broadcasts only to adjacent blocks");
  }
};

inline void Brcb(const Floats& to, const Floats& from, uint8_t repeats,
                 const BrcbRepeatParams& /*strides*/) {
  const int64_t count = int64_t{8} * repeats;
  const float* values = from.Use(count);
  for (int64_t i = 0; i < count; ++i) Duplicate(to[8 * i], values[i], 8);
}

enum class ReduceOrder { ORDER_ONLY_VALUE };

template <typename Function>
void ReduceRepeats(float* to, const Floats& from, int32_t mask, int32_t repeats, int64_t to_step,
                   int32_t block_step, int64_t from_step, Function function) {
  Require(mask >= 1 && mask <= 64 && repeats <= 255 && block_step == 1,
          "a mask, a repeat count or a stride is out of range");
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    const float* lanes = from[8 * repeat * from_step].Use(mask);
    float total = lanes[0];
    for (int32_t lane = 1; lane < mask; ++lane) total = function(total, lanes[lane]);
    to[repeat * to_step] = total;
  }
}

inline void WholeReduceSum(const Floats& to, const Floats& from, int32_t mask, int32_t repeats,
                           int32_t to_step, int32_t block_step, int32_t from_step) {
  ReduceRepeats(to.Use((repeats - 1) * to_step + 1, 4), from, mask, repeats, to_step, block_step,
                from_step, std::plus());
}

inline void WholeReduceMax(const Floats& to, const Floats& from, int32_t mask, int32_t repeats,
                           int32_t to_step, int32_t block_step, int32_t from_step,
                           ReduceOrder /*order*/) {
  ReduceRepeats(to.Use((repeats - 1) * to_step + 1, 8), from, mask, repeats, to_step, block_step,
                from_step, [](float x, float y) { return std::max(x, y); });
}

}  // namespace AscendC
