#pragma once

#include <functional>
#include <memory>

#include "kernels/backend.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

using KernelFactory =
    std::function<absl::StatusOr<std::unique_ptr<Kernel>>(const v1::Problem&, const v1::Tiling&)>;

// `make_kernel` gives the kernels that the runner checks and times.
std::unique_ptr<Backend> MakeBackend(KernelFactory make_kernel = Kernel::Create);

}  // namespace tiletune::cpu
