#pragma once

#include <memory>

#include "kernels/cpu/backend.h"
#include "kernels/cpu/target.h"
#include "kernels/runner.h"

namespace tiletune::cpu {

std::unique_ptr<Runner> MakeRunner(const Target& target, KernelFactory make_kernel);

}  // namespace tiletune::cpu
