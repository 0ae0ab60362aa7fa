// Finds out what NPUs this host has.
#pragma once

#include "host/inventory.pb.h"
#include "kernels/backend.h"

namespace tiletune::ascend {

// An NPU's device id is this prefix and its number.
inline constexpr absl::string_view kDevicePrefix = "npu";

// tiletune-npu-survey writes an Inventory to this file descriptor.
constexpr int kInventoryFd = 3;

// Surveys the NPUs by calling the vendor's runtime and loading the registered kernels, so only
// tiletune-npu-survey may call this function.
Inventory SurveyInThisProcess(const BackendOptions& options);

// Surveys the NPUs through tiletune-npu-survey, which is started only on a host with a toolkit.
Inventory Survey(const BackendOptions& options);

}  // namespace tiletune::ascend
