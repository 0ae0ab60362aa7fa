#pragma once

#include <span>
#include <string>

#include "kernels/ascend/host/npu.h"
#include "tiletune/ascend_kernel.h"
#include "tiletune/v1/problem.pb.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::ascend {

// One tiling's call of a kernel library, built-in or a user's.
class KernelCall {
 public:
  // Loads the library and finds its entry point. The tiling must be legal for the problem.
  static absl::StatusOr<KernelCall> Make(const std::string& library, const Soc& soc,
                                         const v1::Problem& problem, const v1::Tiling& tiling);

  int64_t workspace_bytes() const { return matmul_.workspace_bytes; }

  // Puts one launch on the device's stream. `inputs` are in the order of the problem's test case,
  // and `buffers` gives the other addresses.
  absl::Status Enqueue(const Npu& npu, std::span<const DeviceBuffer> inputs,
                       TiletuneBuffers buffers) const;

 private:
  // Exactly one entry point is set. The one for W8A8 is only in the built-in libraries.
  decltype(&tiletune_launch_softmax) launch_softmax_ = nullptr;
  decltype(&tiletune_launch_matmul) launch_matmul_ = nullptr;
  int32_t (*launch_scaled_)(const TiletuneMatmul*, const TiletuneBuffers*, uint8_t* channel_scales,
                            uint8_t* token_scales, void* stream) = nullptr;
  TiletuneMatmul matmul_{};
  TiletuneSoftmax softmax_{};
};

}  // namespace tiletune::ascend
