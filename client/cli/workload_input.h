#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/invocation.h"
#include "tiletune/client.h"

namespace tiletune::cli {

// Reads the invocation's workload, or its shard, and prints the reader's notes. A model's problems
// depend on the target, so `client`, if there is one, is asked for its default.
absl::StatusOr<Workload> ReadWorkloadOf(const Invocation& invocation, const Client* client,
                                        bool may_be_empty = true);

std::vector<v1::Query> QueriesOf(const std::vector<WorkItem>& items);

}  // namespace tiletune::cli
