#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "workload/workload.h"

namespace tiletune {

// What one problem of a workload has to gain on an Ascend chip, and by which route.
struct Headroom {
  enum class Means : uint8_t {
    kNone,       // The problem is at its bound, or lies inside a kernel that no route replaces.
    kBank,       // A stock operator's bank, which needs no change to the model.
    kOwnKernel,  // A kernel in place of the vendor's, or the user's own.
  };

  WorkItem item;
  std::string runs_on;  // The operator that ran the problem, or that is likeliest to.
  Means means = Means::kNone;
  std::string route;  // The means, in words.

  // The least time that one call can take, and what sets it. A user's own problem has none, and
  // neither has a part of a profiled kernel.
  std::optional<double> bound_us;
  std::string limit;

  // From a profile: the time of one call, and the most that the route could save of all calls.
  std::optional<double> time_us;
  double saving_us = 0;
  // Otherwise: "low", "medium" or "high", by how far above their bounds real chips ran such shapes.
  std::string prospect;

  // The problem's claim on a sweep's budget, beside those of the same workload.
  double weight = 0;
};

// The headroom of each item of a workload on an Ascend target, in the items' order.
absl::StatusOr<std::vector<Headroom>> HeadroomOf(const Workload& workload,
                                                 const std::string& target);

}  // namespace tiletune
