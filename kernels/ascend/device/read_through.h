// Reads global memory and discards the data, to bring that memory into L2 and push other data out.
#pragma once

#include "transfer.h"

namespace tiletune::npu {

template <typename Word>
__global__ __vector__ void ReadThrough(GM_ADDR data, int64_t words) {
  // A chunk of floats is 32 KiB: long enough for an efficient copy, and two chunks fit any UB.
  constexpr int32_t kChunkWords = 8192;
  TPipe pipe;
  Loader loader;
  loader.Init(pipe, 2, kChunkWords * sizeof(Word));
  for (int64_t first = AscendC::GetBlockIdx() * kChunkWords; first < words;
       first += AscendC::GetBlockNum() * kChunkWords) {
    const auto count = static_cast<int32_t>(Least<int64_t>(kChunkWords, words - first));
    LocalTensor<Word> chunk = loader.Fetch(At<Word>(data, first), 0, Tile{1, count, count});
    loader.Release(chunk);
  }
}

inline void LaunchReadThrough(uint8_t* data, int64_t bytes, int32_t cores, void* stream) {
  const int64_t words = bytes / int64_t{sizeof(float)};
  TILETUNE_LAUNCH(Vector, ReadThrough<float>, cores, stream, data, words);
}

}  // namespace tiletune::npu
