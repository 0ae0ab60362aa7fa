#pragma once

#include <cstdint>
#include <vector>

#include "tiletune/v1/problem.pb.h"

namespace tiletune::bench {

// Random matmuls of the kind that linear layers make. M rises evenly on a log scale from 1 to
// 1,024, and N and K are from 256 to 6,144. A quarter have a B that is not transposed, and a fifth
// sizes that are no multiples of 64.
std::vector<v1::Matmul> DrawSuite(uint32_t seed, int count);

}  // namespace tiletune::bench
