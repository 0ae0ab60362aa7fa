#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "workload/workload.h"

namespace tiletune {

// How much of one profiled problem's time a faster kernel could save, at most.
struct Headroom {
  double time_us() const { return item.weight / item.calls; }
  double saving_us() const { return item.calls * std::max(time_us() - bound_us, 0.0); }

  WorkItem item;
  double bound_us = 0;  // The least time that one call can take.
  std::string limit;    // What sets the bound.
  std::string route;    // The way by which tiletune could save the time.
};

// The headroom of each item of a profile on an Ascend target, in the items' order.
absl::StatusOr<std::vector<Headroom>> HeadroomOf(const std::vector<WorkItem>& items,
                                                 const std::string& target);

}  // namespace tiletune
