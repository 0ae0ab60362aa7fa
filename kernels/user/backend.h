#pragma once

#include <memory>

#include "kernels/backend.h"

namespace tiletune::user {

// The back end of users' Python kernels, on whichever device. It adopts their keys, also those of
// kernels that were not loaded, and owns the targets that only such kernels have: GPUs and
// Triton's interpreter.
std::unique_ptr<Backend> MakeBackend(const BackendOptions& options);

}  // namespace tiletune::user
