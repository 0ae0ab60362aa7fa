#pragma once

#include <string>

#include "tiletune/v1/problem.pb.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// "matmul 128x4096x4096 f16 trans_b", with the sizes in the order M, N, K.
std::string DescribeMatmul(const v1::Matmul& matmul);

std::string DescribeMatmulTiling(const v1::MatmulTiling& tiling);

}  // namespace tiletune
