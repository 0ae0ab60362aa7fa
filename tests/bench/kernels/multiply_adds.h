// Loops that do nothing but multiply, or nothing but read.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/simd/strip_ops.h"

namespace tiletune::cpu {

// Runs the multiply-adds of a strip micro-kernel on registers alone, and returns the number of
// operations done. The processor must have the arithmetic.
double RunMultiplyAdds(Arithmetic arithmetic, Element element, int64_t steps);

// Loads every byte, as `streams` runs side by side. `bytes` is a multiple of 64 times `streams`.
void ReadBytes(const std::byte* data, int64_t bytes, int streams);

}  // namespace tiletune::cpu
