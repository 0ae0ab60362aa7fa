#pragma once

#include <cstdint>
#include <memory>

#include "kernels/backend.h"

namespace tiletune::ascend {

// It opens the device at its first call.
std::unique_ptr<Runner> MakeRunner(int32_t device_index, const BackendOptions& options);

}  // namespace tiletune::ascend
