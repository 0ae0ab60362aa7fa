// The file that `fit_prior measure` writes and `fit_prior fit` reads. Each row is the time of one
// tiling, in tab-separated columns; the key and the tiling are JSON. Files may be concatenated.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/cpu/target.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune::bench {

inline constexpr absl::string_view kTimingsHeader =
    "l1_bytes\tl2_bytes\tl3_bytes\tkey\ttiling\ttime_us\tbusy";

struct Timing {
  v1::Tiling tiling;
  double time_us = 0;
};

// The timed candidates of one matmul key.
struct KeyTimings {
  v1::Query key;
  cpu::Target target;  // With the cache sizes, which the target's name in the key lacks.
  std::vector<Timing> timings;
  bool busy = false;  // Another process competed for the cores during the timing.
};

// One row for each timing, without the header.
std::string FormatTimings(const KeyTimings& timed);

// Groups the rows by key, in order of first appearance. Every tiling is checked to be legal,
// because the prior is defined only for legal tilings. The path "-" is standard input.
absl::StatusOr<std::vector<KeyTimings>> ReadTimings(const std::string& path);

}  // namespace tiletune::bench
