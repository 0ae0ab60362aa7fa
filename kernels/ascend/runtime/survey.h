// Finds out what NPUs this host has.
#pragma once

#include "kernels/backend.h"
#include "runtime/inventory.pb.h"

namespace tiletune::ascend {

// The survey's program writes an Inventory to this descriptor.
constexpr int kInventoryFd = 3;

// Calls the vendor's runtime and loads the registered kernels, so it is for that program only.
Inventory SurveyInThisProcess(const BackendOptions& options);

// Starts that program only on a host with a toolkit.
Inventory Survey(const BackendOptions& options);

}  // namespace tiletune::ascend
