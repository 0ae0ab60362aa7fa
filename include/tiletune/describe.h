// One-line descriptions of problems and tilings, for tables, logs and error messages. Link
// tiletune::client or tiletune::cpu_kernels.
//
// The functions take any message, valid or not, and are thread-safe. Their text is for people, and
// may change between releases; programs read the messages' fields.
#pragma once

#include <string>

#include "tiletune/v1/record.pb.h"

namespace tiletune {

// A problem, such as "matmul 128x4096x4096 f16 trans_b", with sizes in the order M, N, K.
std::string Describe(const v1::Problem& problem);

// Describes constraints, such as "max_cores=2 base_m=64..128". Empty if there are none.
std::string Describe(const v1::Constraints& constraints);

// A query's problem, then its constraints and the cache mode where they are not the default.
std::string Describe(const v1::Query& query);

std::string Describe(const v1::Tiling& tiling);

// Which of a measured tiling and its rival is faster, and by how much, such as "this tiling is
// 1.40x as fast as aclnnMatmul at 41.3 us (95%: 1.38 to 1.42)".
std::string Describe(const v1::Rival& rival);

// Describes a number of bytes, such as "1.5 GiB".
std::string DescribeBytes(double bytes);

// A time, such as "41.3 us", "12.0 ms" or "1.25 s".
std::string DescribeMicroseconds(double time_us);

}  // namespace tiletune
