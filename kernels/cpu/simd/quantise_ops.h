// Rounding rows of floats to i8.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {

// Gives each row a scale of its own, such that its largest magnitude becomes 127. With `bounded`,
// and with instructions that gain from it, the scale is raised until the row is bounded as in
// strip_ops.h. The table is indexed by the type of the floats.
using QuantiseOps =
    PerElement<void (*)(const Region& from, bool bounded, int8_t* to, float* scales)>;
const QuantiseOps& QuantiseOpsForHost();

}  // namespace tiletune::cpu
