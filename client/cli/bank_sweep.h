#pragma once

#include <vector>

#include "client/cli/invocation.h"
#include "tiletune/client.h"

namespace tiletune::cli {

// Tunes each problem of a workload on the stock operator that will run it, and says what share of
// the time the banks reach. Returns each problem once for each operator that it was tried on, with
// that as its kernel.
absl::StatusOr<std::vector<WorkItem>> SweepForBank(const Invocation& invocation,
                                                   const Workload& workload, const Client& client,
                                                   int32_t& failed);

}  // namespace tiletune::cli
