#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/ascend/host/npu.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune::ascend {

// Finds out how far an NPU's timing can be trusted: the timer's step, what each kind of flush does
// to a kernel's time, and what the driver says of the device's utilisation. `enqueue` launches a
// kernel that reads `activations`, and weights that fit L2.
std::vector<v1::Finding> ExamineTiming(Npu& npu, int32_t index, Npu::Enqueue enqueue,
                                       const DeviceBuffer& activations);

}  // namespace tiletune::ascend
