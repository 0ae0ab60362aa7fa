// What all the Ascend C kernels share. Device code is C++17 without a standard library.
#pragma once

#include "kernel_operator.h"
#include "tiletune_kernel.h"

// Launches a kernel on `cores`, which is Cube, Vector or Mix. A host that runs the kernels without
// the vendor's compiler defines its own TILETUNE_LAUNCH. The launch's second argument is a size of
// UB in CANN 9.1 and a pointer in earlier toolkits; a literal 0 suits both.
#ifndef TILETUNE_LAUNCH
#define TILETUNE_LAUNCH(cores, kernel, blocks, stream, ...) \
  kernel<<<static_cast<uint32_t>(blocks), 0, stream>>>(__VA_ARGS__)
#endif

namespace tiletune::npu {

using AscendC::GlobalTensor;
using AscendC::LocalTensor;
using AscendC::TPipe;
using AscendC::TPosition;

// Host code may not name the device's 16-bit types, so kernels take types by number.
template <int32_t kDtype>
struct Element {
  using Type = float;
};
template <>
struct Element<TILETUNE_F16> {
  using Type = half;
};
template <>
struct Element<TILETUNE_BF16> {
  using Type = bfloat16_t;
};
template <>
struct Element<TILETUNE_I8> {
  using Type = int8_t;
};
template <>
struct Element<TILETUNE_I32> {
  using Type = int32_t;
};

template <int32_t kDtype>
using TypeOf = typename Element<kDtype>::Type;

// Rows in UB are padded to a multiple of 16 elements, so that a row is whole 32-byte blocks in
// every type that the vector cores handle.
constexpr int32_t kRowUnit = 16;

template <typename T>
__aicore__ inline T Least(T a, T b) {
  return a < b ? a : b;
}

// The number of pieces of `size` that cover a positive `count`. The division cannot overflow.
template <typename T>
__aicore__ inline T Pieces(T count, T size) {
  return (count - 1) / size + 1;
}

__aicore__ inline int32_t PaddedRow(int32_t columns) {
  return Pieces(columns, kRowUnit) * kRowUnit;
}

template <typename T>
__aicore__ inline GlobalTensor<T> At(GM_ADDR start, int64_t offset) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(start) + offset);
  return tensor;
}

// Waits for all earlier vector instructions. Vector instructions may overlap, so an instruction
// that reads another's result needs a barrier first.
__aicore__ inline void AwaitVector() { AscendC::PipeBarrier<PIPE_V>(); }

}  // namespace tiletune::npu
