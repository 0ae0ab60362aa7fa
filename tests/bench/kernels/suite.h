#pragma once

#include <cstdint>
#include <vector>

#include "tiletune/v1/record.pb.h"

namespace tiletune::bench {

// Random matmuls of the kind that linear layers make. M rises evenly on a log scale from 1 to
// 1,024, and N and K are from 256 to 6,144. A quarter have a B that is not transposed, and a fifth
// sizes that are no multiples of 64.
std::vector<v1::Matmul> DrawSuite(uint32_t seed, int count);

// Problems with odd sizes, which take turns: a layer, a narrow one, a shallow one, a batch of
// attention, and a layer on half of the `cores`.
std::vector<v1::Query> DrawOddSuite(uint32_t seed, int count, int cores);

}  // namespace tiletune::bench
