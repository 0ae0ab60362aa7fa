#include "client/cli/workload_input.h"

#include <algorithm>

#include "base/status_macros.h"
#include "client/cli/output.h"

namespace tiletune::cli {

absl::StatusOr<Workload> ReadWorkloadOf(const Invocation& invocation, bool may_be_empty) {
  WorkloadOptions options = invocation.workload;
  options.defaults = invocation.query;
  TT_ASSIGN_OR_RETURN(Workload workload, ReadWorkload(invocation.file, options));
  for (const std::string& note : workload.notes) Warn(invocation.file + ": " + note);
  // A gate or a bundle for a workload with no problems would vouch for nothing.
  if (workload.items.empty() && !may_be_empty)
    return absl::InvalidArgumentError(invocation.file + " has no problems");
  if (workload.items.empty()) Warn(invocation.file + " has no problems");
  if (invocation.shards > 1)
    workload.items = ShardOf(std::move(workload.items), invocation.shard, invocation.shards);
  return workload;
}

std::vector<v1::Query> QueriesOf(const std::vector<WorkItem>& items) {
  std::vector<v1::Query> queries(items.size());
  std::ranges::transform(items, queries.begin(), &WorkItem::query);
  return queries;
}

}  // namespace tiletune::cli
