// One-line descriptions for tables, logs and error messages.
#pragma once

#include <string>

#include "tiletune/v1/record.pb.h"

namespace tiletune {

// "matmul 128x4096x4096 f16 trans_b", with sizes in the order M, N, K.
std::string Describe(const v1::Problem& problem);

// "max_cores=2 base_m=64..128"; empty if there are none.
std::string Describe(const v1::Constraints& constraints);

// The problem, then the constraints and the cache mode where they are not the default.
std::string Describe(const v1::Query& query);

std::string Describe(const v1::Tiling& tiling);

// "1.5 GiB".
std::string DescribeBytes(double bytes);

// "41.3 us", "12.0 ms" or "1.25 s".
std::string DescribeMicroseconds(double time_us);

}  // namespace tiletune
