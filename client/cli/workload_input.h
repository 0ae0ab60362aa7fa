#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/invocation.h"

namespace tiletune::cli {

// Reads the invocation's workload, or its shard, and prints the reader's notes.
absl::StatusOr<Workload> ReadWorkloadOf(const Invocation& invocation, bool may_be_empty = true);

std::vector<v1::Query> QueriesOf(const std::vector<WorkItem>& items);

}  // namespace tiletune::cli
