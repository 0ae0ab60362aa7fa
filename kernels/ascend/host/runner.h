#pragma once

#include <cstdint>
#include <memory>

#include "kernels/backend.h"

namespace tiletune::ascend {

// Makes the runner for one NPU. The runner does not open the device until its first Build or
// Prepare. `physical_id` is the device's name in its lock.
std::unique_ptr<Runner> MakeRunner(int32_t device_index, const BackendOptions& options,
                                   const std::string& physical_id = "npu");

}  // namespace tiletune::ascend
