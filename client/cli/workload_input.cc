#include "client/cli/workload_input.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/sweep.h"

namespace tiletune::cli {
namespace {

bool IsForCpu(v1::Query query, const Client* client) {
  if (query.target().empty() && client != nullptr) {
    v1::Matmul& any = *query.mutable_problem()->mutable_matmul();
    any.set_m(1);
    any.set_n(1);
    any.set_k(1);
    query.clear_constraints();
    // A failure is left to the command's own calls, which report it.
    const auto answers = client->BatchLookup({query}, /*counted=*/false);
    if (answers.ok() && answers->front().ok()) query.set_target(answers->front()->target());
  }
  return absl::StartsWithIgnoreCase(query.target(), "cpu");
}

}  // namespace

absl::StatusOr<Workload> ReadWorkloadOf(const Invocation& invocation, const Client* client,
                                        bool may_be_empty) {
  WorkloadOptions options = invocation.workload;
  options.defaults = invocation.query;
  options.only_lists = client == nullptr;
  options.as_pytorch =
      !invocation.fused && (options.quantize || IsForCpu(invocation.query, client));
  TT_ASSIGN_OR_RETURN(Workload workload, ReadWorkload(invocation.file, options));
  // A missing NPU makes the notes moot, so it goes before them.
  if (client != nullptr && (invocation.command == "sweep" || invocation.command == "warmup"))
    TT_RETURN_IF_ERROR(RequireNpuFor(invocation, workload.items, *client));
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
