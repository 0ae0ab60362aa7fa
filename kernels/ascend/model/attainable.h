#pragma once

#include "kernels/ascend/model/soc.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune::ascend {

// The least time that a problem can take on a chip, at the best rates that the vendor's own
// operators have reached. It is a bound, and neither a measurement nor a forecast.
struct Attainable {
  double time_us = 0;
  const char* limit = "";  // What sets the bound: "compute", "memory" or "launch".
};

// The problem must be a canonical matmul or softmax.
Attainable AttainableTime(const Soc& soc, const v1::Problem& problem);

// Whether the rates come from times of this SoC's kind of chip, and not from its data sheet.
inline bool HasMeasuredRates(const Soc& soc) { return soc.arch == kArch910B; }

}  // namespace tiletune::ascend
