// Ascend C's types, tensors and buffers. Every access to UB is checked for bounds and alignment.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <vector>

#include "cores.h"
#include "narrow.h"

// Arm's own header, which Abseil includes, has another type of this name.
#ifdef __aarch64__
#include <arm_neon.h>
#define bfloat16_t standin_bfloat16_t
#endif

namespace standin {

// The buffer sizes of the Ascend 910B, the smaller of the supported families.
constexpr int64_t kUbBytes = int64_t{184} << 10;
constexpr int64_t kL0abBytes = int64_t{64} << 10;
constexpr int64_t kL0cBytes = int64_t{128} << 10;
constexpr int64_t kL1Bytes = int64_t{512} << 10;
constexpr int64_t kBiasTableBytes = 1024;
constexpr int64_t kBlockBytes = 32;

// The most UB that a pipe on this thread has taken.
inline thread_local int64_t peak_ub_bytes = 0;

}  // namespace standin

using half = standin::Narrow<10>;
using bfloat16_t = standin::Narrow<7>;

namespace AscendC {

using standin::Require;

enum class TPosition { GM, VECIN, VECOUT, VECCALC };

template <typename T>
class GlobalTensor {
 public:
  void SetGlobalBuffer(T* data) { data_ = data; }
  T* data() const { return data_; }
  T GetValue(uint64_t offset) const { return data_[offset]; }

  GlobalTensor operator[](int64_t offset) const {
    GlobalTensor part;
    part.data_ = data_ + offset;
    return part;
  }

 private:
  T* data_ = nullptr;
};

template <typename T>
class LocalTensor {
 public:
  LocalTensor() = default;
  LocalTensor(std::vector<uint8_t>* buffer, int64_t offset) : buffer_(buffer), offset_(offset) {}

  LocalTensor operator[](int64_t offset) const { return {buffer_, offset_ + offset * kBytes}; }

  template <typename Other>
  LocalTensor<Other> ReinterpretCast() const {
    return {buffer_, offset_};
  }

  // The operand of an instruction that touches `count` elements.
  T* Use(int64_t count, int64_t alignment = standin::kBlockBytes) const {
    Require(!standin::this_core.is_cube, "a cube core has no UB");
    Require(count > 0, "an instruction has no elements");
    Require(offset_ % alignment == 0, "an address in UB is not aligned");
    Require(offset_ >= 0 && offset_ + count * kBytes <= static_cast<int64_t>(buffer_->size()),
            "an access passes the end of its buffer in UB");
    return reinterpret_cast<T*>(buffer_->data() + offset_);
  }

 private:
  static constexpr int64_t kBytes = sizeof(T);

  std::vector<uint8_t>* buffer_ = nullptr;
  int64_t offset_ = 0;
};

template <TPosition kPosition>
struct TBuf {
  template <typename T>
  LocalTensor<T> Get() {
    return {buffer, 0};
  }

  std::vector<uint8_t>* buffer = nullptr;
};

// A queue hands its buffers out in turn, each filled with NaN to expose a read before a write.
template <TPosition kPosition, int kDepth>
struct TQue {
  // NOLINTNEXTLINE(modernize-use-equals-default): CUDA would make a defaulted one host-only.
  TQue() {}

  template <typename T>
  LocalTensor<T> AllocTensor() {
    Require(++in_use <= buffers.size(), "a queue has no free buffer");
    turn = (turn + 1) % buffers.size();
    std::memset(buffers[turn]->data(), 0xFF, buffers[turn]->size());
    return {buffers[turn], 0};
  }

  template <typename T>
  void EnQue(const LocalTensor<T>& /*tensor*/) {
    Require(++queued <= kDepth, "a queue is deeper than declared");
  }

  template <typename T>
  LocalTensor<T> DeQue() {
    Require(queued-- > 0, "a queue is empty");
    return {buffers[turn], 0};
  }

  template <typename T>
  void FreeTensor(LocalTensor<T>& /*tensor*/) {
    Require(in_use-- > 0, "a buffer was freed twice");
  }

  std::vector<std::vector<uint8_t>*> buffers;
  size_t turn = 0;
  size_t in_use = 0;
  int queued = 0;
};

class TPipe {
 public:
  TPipe() {}  // NOLINT(modernize-use-equals-default): as for TQue.

  template <TPosition kPosition, int kDepth>
  void InitBuffer(TQue<kPosition, kDepth>& queue, uint8_t count, int64_t bytes) {
    for (int i = 0; i < count; ++i) queue.buffers.push_back(Take(bytes));
  }

  template <TPosition kPosition>
  void InitBuffer(TBuf<kPosition>& buffer, int64_t bytes) {
    buffer.buffer = Take(bytes);
  }

 private:
  std::vector<uint8_t>* Take(int64_t bytes) {
    bytes += -bytes & (standin::kBlockBytes - 1);
    taken_ += bytes;
    Require(bytes > 0 && taken_ <= standin::kUbBytes, "UB overflows");
    standin::peak_ub_bytes = std::max(standin::peak_ub_bytes, taken_);
    return &buffers_.emplace_back(bytes, 0xFF);
  }

  std::deque<std::vector<uint8_t>> buffers_;
  int64_t taken_ = 0;
};

struct DataCopyExtParams {
  uint16_t blockCount;
  uint32_t blockLen;
  uint32_t srcStride;
  uint32_t dstStride;
  uint32_t rsv;
};

template <typename T>
struct DataCopyPadExtParams {
  bool isPad = false;
};

// Gaps count bytes in global memory, and blocks in UB.
template <typename T, typename Copy>
void ForEachCopiedRow(const LocalTensor<T>& local, T* global, const DataCopyExtParams& params,
                      int64_t local_gap, int64_t global_gap, Copy copy) {
  Require(params.blockCount >= 1 && params.blockCount <= 4095, "a copy has too many rows");
  Require(params.blockLen < (1U << 21), "a copy's rows are too long");
  const int64_t length = params.blockLen;
  const int64_t padded = length + (-length & (standin::kBlockBytes - 1));
  const auto bytes = local.template ReinterpretCast<uint8_t>();
  for (int64_t row = 0; row < params.blockCount; ++row) {
    copy(bytes[row * (padded + local_gap * standin::kBlockBytes)].Use(padded),
         reinterpret_cast<uint8_t*>(global) + row * (length + global_gap));
  }
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from,
                 const DataCopyExtParams& params, const DataCopyPadExtParams<T>& /*padding*/) {
  ForEachCopiedRow(
      to, from.data(), params, params.dstStride, params.srcStride,
      [&](uint8_t* local, const uint8_t* global) { std::memcpy(local, global, params.blockLen); });
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& to, const LocalTensor<T>& from,
                 const DataCopyExtParams& params) {
  ForEachCopiedRow(
      from, to.data(), params, params.srcStride, params.dstStride,
      [&](const uint8_t* local, uint8_t* global) { std::memcpy(global, local, params.blockLen); });
}

}  // namespace AscendC
