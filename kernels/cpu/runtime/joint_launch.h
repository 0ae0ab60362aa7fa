#pragma once

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

struct Launch {
  const Kernel* kernel = nullptr;
  Operands operands;
  std::span<std::byte> workspace;
};

// Runs independent kernels with one fork of `pool`: a core that has done its share of one kernel
// goes on to the next without waiting. Allocates nothing. If one kernel is refused, the others run.
absl::Status RunTogether(std::span<const Launch> launches, ThreadPool& pool);

}  // namespace tiletune::cpu
