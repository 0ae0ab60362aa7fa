#include "client/cli/sweep.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/workload_input.h"
#include "tiletune/describe.h"
#include "workload/headroom.h"

namespace tiletune::cli {
namespace {

// Says each cause once, with the first problem that it struck.
void ListFailures(const v1::SweepProgress& sweep) {
  std::map<std::string, int> counts;
  for (const v1::SweepFailure& failure : sweep.failures()) ++counts[failure.error().message()];
  const char* bound = sweep.failed() > sweep.failures_size() ? " and at least " : " and ";
  for (const v1::SweepFailure& failure : sweep.failures()) {
    const int count = std::exchange(counts[failure.error().message()], 0);
    if (count == 0) continue;
    Warn(absl::StrCat("failed: ", Describe(failure.query()),
                      count > 1 ? absl::StrCat(bound, count - 1, " more") : "", ": ",
                      failure.error().message()));
  }
}

}  // namespace

absl::StatusOr<std::vector<WorkItem>> WeighForSweep(const Invocation& invocation,
                                                    const Workload& workload,
                                                    const Client& client) {
  std::vector<WorkItem> items = workload.items;
  if (!workload.profiled_us) return items;
  std::string target = invocation.query.target();
  if (target.empty()) {
    TT_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, client.ListDevices());
    if (!devices.empty()) target = devices.front().target();
  }
  // No bound is known for any other target than Ascend's.
  const absl::StatusOr<std::vector<Headroom>> headroom = HeadroomOf(items, target);
  if (!headroom.ok()) return items;
  for (size_t i = 0; i < items.size(); ++i) items[i].weight = (*headroom)[i].saving_us();
  return items;
}

absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> FindSwept(
    const Invocation& invocation, const std::vector<WorkItem>& items, const Client& client) {
  return invocation.cover.empty() ? client.FindRecords(QueriesOf(items))
                                  : client.FindCovered(QueriesOf(items));
}

absl::StatusOr<int32_t> RunSweep(const Invocation& invocation, const std::vector<WorkItem>& items,
                                 const Client& client) {
  v1::SweepRequest request;
  for (const WorkItem& item : items) {
    v1::SweepItem& added = *request.add_items();
    *added.mutable_query() = item.query;
    added.set_weight(item.weight);
    added.set_may_skip(item.name == kMissName);
  }
  if (invocation.budget_seconds) request.set_budget_seconds(*invocation.budget_seconds);
  if (invocation.total_budget_seconds)
    request.set_total_budget_seconds(*invocation.total_budget_seconds);
  if (!invocation.cover.empty()) request.set_cover(invocation.cover);
  request.set_force(invocation.force);
  request.set_refine(invocation.refine);
  absl::StatusOr<v1::Job> job;
  TT_RETURN_IF_ERROR(FollowJob(client, [&](const Client::OnProgress& on_progress) {
    job = client.Sweep(request, on_progress);
    return job.status();
  }));
  const v1::SweepProgress& sweep = job->sweep();
  ListFailures(sweep);
  if (sweep.skipped() > 0)
    Warn(absl::StrCat("skipped ", sweep.skipped(),
                      " misses that this daemon cannot tune; `misses --clear` removes misses"));
  if (sweep.disturbed() > 0)
    Warn(absl::StrCat("other work disturbed ", sweep.disturbed(),
                      " of the jobs; no quiet record was replaced"));
  const std::string all = sweep.has_layers()
                              ? absl::StrCat(sweep.layers(), " layers and ",
                                             sweep.total() - sweep.layers(), " single problems")
                              : absl::StrCat(sweep.total(), " problems");
  Warn(absl::StrFormat("%s: %d stored already, %d tuned, %d failed, in %.1f s", all, sweep.stored(),
                       sweep.tuned(), sweep.failed(), job->progress().search().elapsed_seconds()));
  return sweep.failed();
}

}  // namespace tiletune::cli
