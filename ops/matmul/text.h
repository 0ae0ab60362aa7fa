#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tiletune/v1/problem.pb.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// A matmul's scales as a flag or a CSV cell has them: "channel" or "channel,token".
std::string DescribeScales(v1::Scales scales);
absl::StatusOr<v1::Scales> ParseScales(absl::string_view text);

// "matmul 128x4096x4096 f16 trans_b", with the sizes in the order M, N, K.
std::string DescribeMatmul(const v1::Matmul& matmul);

std::string DescribeMatmulTiling(const v1::MatmulTiling& tiling);

}  // namespace tiletune
