#include "client/cli/sweep.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/workload_input.h"
#include "tiletune/describe.h"
#include "workload/headroom.h"
#include "workload/routing.h"

namespace tiletune::cli {
namespace {

bool IsAscendTarget(const std::string& target) {
  return absl::StartsWithIgnoreCase(target, "Ascend");
}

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

absl::Status RequireNpuFor(const Invocation& invocation, const std::vector<WorkItem>& items,
                           const Client& client) {
  const auto is_for_bank = [&](const WorkItem& item) {
    return item.runs_on_stock || !invocation.bank_out.empty();
  };
  const auto needs_npu = [&](const WorkItem& item) {
    // An operator that was added to tiletune may have its bank on another back end.
    const bool needs_bank =
        (is_for_bank(item) || IsStock(item.query)) && !item.query.problem().has_named();
    return item.name != kMissName && (needs_bank || IsAscendTarget(item.query.target()));
  };
  if (items.empty() || !std::ranges::all_of(items, needs_npu)) return absl::OkStatus();
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, client.ListDevices());
  if (std::ranges::any_of(devices, IsAscendTarget, &v1::Device::target)) return absl::OkStatus();
  // What was tuned elsewhere can be shipped from any host.
  std::vector<WorkItem> wanted;
  const std::vector<Route> routes = RoutesOf(items);
  for (size_t i = 0; i < items.size(); ++i) {
    if (!is_for_bank(items[i]) || items[i].query.problem().has_custom()) {
      wanted.push_back(items[i]);
      continue;
    }
    for (const StockOperator* op : routes[i].operators)
      wanted.emplace_back(items[i]).query.set_kernel(op->name());
  }
  // A stock operator that a program has registered may run on another kind of device.
  for (const WorkItem& item : wanted) {
    const StockOperator* op = FindStockOperator(item.query.kernel());
    const auto has_op = [&](const v1::Device& device) { return op->RunsOn(device.target()); };
    if (op != nullptr && std::ranges::any_of(devices, has_op)) return absl::OkStatus();
  }
  TT_ASSIGN_OR_RETURN(const auto stored, FindSwept(invocation, wanted, client));
  if (std::ranges::any_of(stored, [](const auto& answer) { return answer.ok(); }))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this host has no NPU that can be used, so nothing can be tuned for Ascend here; `tiletune "
      "doctor` says why, and `tiletune headroom WORKLOAD --target SOC` makes a plan without one");
}

absl::StatusOr<std::vector<WorkItem>> WeighForSweep(const Invocation& invocation,
                                                    const Workload& workload,
                                                    const Client& client) {
  std::vector<WorkItem> items = workload.items;
  const auto is_for_another_chip = [](const WorkItem& item) {
    return !item.query.target().empty() && !IsAscendTarget(item.query.target());
  };
  if (items.empty() || std::ranges::any_of(items, is_for_another_chip)) return items;
  std::string target = invocation.query.target();
  if (target.empty()) {
    TT_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, client.ListDevices());
    if (!devices.empty()) target = devices.front().target();
  }
  // No bound is known for any other target than Ascend's.
  const absl::StatusOr<std::vector<Headroom>> headroom = HeadroomOf(workload, target);
  if (!headroom.ok()) return items;
  for (size_t i = 0; i < items.size(); ++i) items[i].weight = (*headroom)[i].weight;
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
