// The commands that print a workload.
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/sweep.h"
#include "client/cli/workload_input.h"
#include "workload/native_csv.h"

namespace tiletune::cli {
namespace {

void PrintItems(const std::vector<WorkItem>& items) { WriteCsv(NativeTable(items), std::cout); }

}  // namespace

absl::StatusOr<Verdict> Shapes(const Invocation& invocation) {
  TT_ASSIGN_OR_RETURN(const Workload workload, ReadWorkloadOf(invocation, nullptr));
  const std::vector<WorkItem>& items = workload.items;
  if (!invocation.json) PrintItems(items);
  for (const WorkItem& item : items) {
    if (invocation.json) std::cout << ToJson(item.query) << '\n';
  }
  return Verdict::kDone;
}

absl::StatusOr<Verdict> Misses(const Invocation& invocation, const Client& client) {
  if (invocation.clear) {
    TT_ASSIGN_OR_RETURN(const v1::ForgetMissesResponse response,
                        client.ForgetMisses(invocation.filter));
    std::cout << (invocation.json ? ToJson(response)
                                  : absl::StrCat(response.forgotten(), " forgotten"))
              << '\n';
    return Verdict::kDone;
  }
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Miss> misses, client.FindMisses(invocation.filter));
  std::vector<WorkItem> items;
  for (const v1::Miss& miss : misses) {
    if (invocation.json) std::cout << ToJson(miss) << '\n';
    items.push_back(
        {.query = miss.query(), .weight = static_cast<double>(miss.count()), .name = kMissName});
  }
  if (!invocation.json) PrintItems(items);
  return Verdict::kDone;
}

}  // namespace tiletune::cli
