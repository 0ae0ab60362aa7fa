#pragma once

#include <cstdint>

#include "tiletune/v1/tiling.pb.h"

namespace tiletune::ascend {

// The schedules and templates that a kernel implements, as bit sets in the form of
// TiletuneKernelInfo. The initial values describe the built-in kernel, which implements them all.
struct KernelSupport {
  bool Has(v1::Schedule schedule) const { return Holds(schedules, schedule); }
  bool Has(v1::AscendTemplate algorithm) const { return Holds(matmul_templates, algorithm); }
  bool Has(v1::SoftmaxTemplate algorithm) const { return Holds(softmax_templates, algorithm); }

  static bool Holds(uint32_t set, int value) {
    return value > 0 && value < 32 && ((set >> value) & 1) != 0;
  }

  uint32_t schedules = ~0U;
  uint32_t matmul_templates = ~0U;
  uint32_t softmax_templates = ~0U;
  bool built_in = true;
};

}  // namespace tiletune::ascend
