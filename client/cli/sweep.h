#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "client/cli/invocation.h"
#include "tiletune/client.h"

namespace tiletune::cli {

// Fails if all the problems need an NPU, the daemon's host has none, and none of them is stored.
absl::Status RequireNpuFor(const Invocation& invocation, const std::vector<WorkItem>& items,
                           const Client& client);

// Gives each problem the weight by which it shares a sweep's budget. On an Ascend target that is
// what the problem has to gain, and not the time that it takes.
absl::StatusOr<std::vector<WorkItem>> WeighForSweep(const Invocation& invocation,
                                                    const Workload& workload, const Client& client);

// Sweeps the problems, prints a summary, and returns how many of them failed.
absl::StatusOr<int32_t> RunSweep(const Invocation& invocation, const std::vector<WorkItem>& items,
                                 const Client& client);

// What a sweep has left for each problem: its record or, if it covered layers, its covered answer.
absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> FindSwept(
    const Invocation& invocation, const std::vector<WorkItem>& items, const Client& client);

}  // namespace tiletune::cli
