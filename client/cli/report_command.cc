#include <algorithm>
#include <sstream>

#include "base/parse.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/sweep.h"
#include "client/cli/tables.h"
#include "client/cli/workload_input.h"
#include "client/report/report.h"
#include "ops/key.h"
#include "tiletune/describe.h"

namespace tiletune::cli {
namespace {

v1::RecordFilter FilterOf(const v1::Query& query) {
  v1::RecordFilter filter;
  filter.set_target(query.target());
  filter.set_kernel(query.kernel());
  filter.set_kernel_version(query.kernel_version());
  return filter;
}

absl::StatusOr<std::vector<report::Entry>> ReportEntries(const Invocation& invocation,
                                                         const Client& client) {
  std::vector<report::Entry> entries;
  if (invocation.file.empty()) {
    // Without a workload to give weights, a report weighs each record by the time of one launch.
    TT_RETURN_IF_ERROR(
        client.ListRecords(FilterOf(invocation.query), [&](const v1::Answer& record) {
          const double weight = std::max(record.default_time_us(), record.time_us());
          entries.push_back({.item = {.weight = weight}, .answer = record});
        }));
    return entries;
  }
  TT_ASSIGN_OR_RETURN(const Workload workload, ReadWorkloadOf(invocation, &client));
  const std::vector<WorkItem>& items = workload.items;
  TT_ASSIGN_OR_RETURN(const auto answers, client.BatchLookup(QueriesOf(items), /*counted=*/false));
  for (size_t i = 0; i < items.size(); ++i) {
    TT_RETURN_IF_ERROR(WithContext(Describe(items[i].query), answers[i].status()));
    entries.push_back({.item = items[i], .answer = *answers[i]});
  }
  return entries;
}

absl::StatusOr<std::vector<v1::Answer>> ReportTables(const Invocation& invocation,
                                                     const std::vector<report::Entry>& entries,
                                                     const Client& client) {
  std::vector<v1::Answer> answers;
  if (invocation.file.empty()) {
    TT_RETURN_IF_ERROR(client.ListTables(
        FilterOf(invocation.query), [&](const v1::Answer& table) { answers.push_back(table); }));
    return answers;
  }
  for (const report::Entry& entry : entries) answers.push_back(entry.answer);
  return TablesCovering(answers, client);
}

}  // namespace

absl::StatusOr<Verdict> Report(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(std::vector<report::Entry> entries, ReportEntries(invocation, client));
  std::ranges::stable_sort(entries, {},
                           [](const report::Entry& entry) { return -entry.item.weight; });
  std::ostringstream text;
  if (invocation.json) {
    for (const report::Entry& entry : entries) text << ToJson(entry.answer) << '\n';
  } else if (invocation.format == "csv") {
    report::WriteTable(entries, text);
  } else {
    for (size_t i = 0; i < std::min(entries.size(), report::kDetailedEntries); ++i) {
      TT_RETURN_IF_ERROR(client.ListTrials(KeyOf(entries[i].answer), [&](const v1::Trial& trial) {
        entries[i].trials.push_back(trial);
      }));
    }
    TT_ASSIGN_OR_RETURN(const std::vector<v1::Answer> tables,
                        ReportTables(invocation, entries, client));
    report::WriteHtml(entries, text, tables);
  }
  TT_RETURN_IF_ERROR(Deliver(invocation, text.str()));
  ProvisionalCount provisional;
  for (const report::Entry& entry : entries) provisional.Add(entry.answer);
  provisional.Warn();
  return Verdict::kDone;
}

}  // namespace tiletune::cli
