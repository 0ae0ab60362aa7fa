// The commands that take a workload.
#include <algorithm>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "client/cli/bank_sweep.h"
#include "client/cli/output.h"
#include "client/cli/sweep.h"
#include "client/cli/workload_input.h"
#include "client/report/report.h"
#include "client/workload/native_csv.h"
#include "ops/key.h"
#include "tiletune/bundle.h"
#include "tiletune/describe.h"

namespace tiletune::cli {
namespace {

// A gate names this many of the problems that fail it, and counts the rest.
constexpr int64_t kMostListed = 100;

using Answers = std::vector<absl::StatusOr<v1::Answer>>;

absl::StatusOr<std::vector<WorkItem>> ReadItems(const Invocation& invocation,
                                                bool may_be_empty = true) {
  TT_ASSIGN_OR_RETURN(Workload workload, ReadWorkloadOf(invocation, may_be_empty));
  return std::move(workload.items);
}

bool IsMeasured(const absl::StatusOr<v1::Answer>& answer) {
  return answer.ok() && answer->source() == v1::SOURCE_MEASURED;
}

// Warns of the problems that do not pass the gate, and returns whether there are any. A problem
// that FindRecords found no record for is looked up, to learn if another target has one.
absl::StatusOr<bool> ListGaps(const Invocation& invocation, const std::vector<WorkItem>& items,
                              const Answers& answers, const Client& client) {
  int64_t gaps = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    if (answers[i].ok() && WhyGateFails(*answers[i], invocation.require_quiet).empty()) continue;
    if (++gaps > kMostListed) continue;
    absl::StatusOr<v1::Answer> answer = answers[i];
    if (absl::IsNotFound(answer.status())) {
      TT_ASSIGN_OR_RETURN(const Answers looked_up,
                          client.BatchLookup({items[i].query}, /*counted=*/false));
      answer = looked_up.front();
    }
    Warn(answer.ok() ? WhyGateFails(*answer, invocation.require_quiet)
                     : absl::StrCat("not tuned: ", Describe(items[i].query), ": ",
                                    answer.status().message()));
  }
  if (gaps > 0)
    Warn(absl::StrCat(gaps, " of ", items.size(), " problems are not tuned",
                      invocation.require_quiet ? " on a quiet device" : ""));
  return gaps > 0;
}

void PrintAnswers(const Invocation& invocation, const Answers& answers, bool only_measured) {
  Listing listing(invocation, AnswersView());
  for (const absl::StatusOr<v1::Answer>& answer : answers) {
    if (only_measured ? IsMeasured(answer) : answer.ok()) listing.Add(*answer);
  }
  listing.Finish();
}

absl::StatusOr<std::vector<report::Entry>> ReportEntries(const Invocation& invocation,
                                                         const Client& client) {
  std::vector<report::Entry> entries;
  if (invocation.file.empty()) {
    v1::RecordFilter filter;
    filter.set_target(invocation.query.target());
    filter.set_kernel(invocation.query.kernel());
    filter.set_kernel_version(invocation.query.kernel_version());
    // Without a workload to give weights, a report weighs each record by the time of one launch.
    TT_RETURN_IF_ERROR(client.ListRecords(filter, [&](const v1::Answer& record) {
      const double weight = std::max(record.default_time_us(), record.time_us());
      entries.push_back({.item = {.weight = weight}, .answer = record});
    }));
    return entries;
  }
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items, ReadItems(invocation));
  TT_ASSIGN_OR_RETURN(const Answers answers,
                      client.BatchLookup(QueriesOf(items), /*counted=*/false));
  for (size_t i = 0; i < items.size(); ++i) {
    TT_RETURN_IF_ERROR(WithContext(Describe(items[i].query), answers[i].status()));
    entries.push_back({.item = items[i], .answer = *answers[i]});
  }
  return entries;
}

void PrintItems(const std::vector<WorkItem>& items) { WriteCsv(NativeTable(items), std::cout); }

}  // namespace

absl::StatusOr<Verdict> Shapes(const Invocation& invocation) {
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items, ReadItems(invocation));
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

absl::StatusOr<Verdict> LookupWorkload(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items,
                      ReadItems(invocation, !invocation.require_measured));
  TT_ASSIGN_OR_RETURN(const Answers answers, client.BatchLookup(QueriesOf(items)));
  PrintAnswers(invocation, answers, /*only_measured=*/false);
  bool has_gaps = false;
  if (invocation.require_measured) {
    TT_ASSIGN_OR_RETURN(has_gaps, ListGaps(invocation, items, answers, client));
  } else if (const auto near = std::ranges::find_if(
                 answers,
                 [](const auto& answer) { return answer.ok() && answer->has_measured_for(); });
             near != answers.end()) {
    Warn(WhyGateFails(**near, /*require_quiet=*/false));
  }
  for (size_t i = 0; i < items.size(); ++i) {
    TT_RETURN_IF_ERROR(WithContext(Describe(items[i].query), answers[i].status()));
  }
  return has_gaps ? Verdict::kGateNotMet : Verdict::kDone;
}

absl::StatusOr<Verdict> Sweep(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const Workload workload, ReadWorkloadOf(invocation));
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items,
                      WeighForSweep(invocation, workload, client));
  TT_ASSIGN_OR_RETURN(const int32_t failed, RunSweep(invocation, items, client));
  TT_ASSIGN_OR_RETURN(const Answers answers, client.FindRecords(QueriesOf(items)));
  PrintAnswers(invocation, answers, /*only_measured=*/true);
  if (failed == 0) return Verdict::kDone;
  return absl::AbortedError(absl::StrCat(failed, " of the problems failed"));
}

absl::StatusOr<Verdict> Warmup(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const Workload workload, ReadWorkloadOf(invocation, /*may_be_empty=*/false));
  std::vector<WorkItem> items;
  if (invocation.bank_out.empty()) {
    TT_ASSIGN_OR_RETURN(items, WeighForSweep(invocation, workload, client));
    TT_RETURN_IF_ERROR(RunSweep(invocation, items, client).status());
  } else {
    TT_ASSIGN_OR_RETURN(items, SweepForBank(invocation, workload, client));
  }
  TT_ASSIGN_OR_RETURN(const Answers answers, client.FindRecords(QueriesOf(items)));
  if (invocation.out != "-") PrintAnswers(invocation, answers, /*only_measured=*/true);
  // Warmup writes nothing while a problem is untuned, so that a partial bundle never replaces a
  // whole one.
  TT_ASSIGN_OR_RETURN(const bool has_gaps, ListGaps(invocation, items, answers, client));
  if (has_gaps) return Verdict::kGateNotMet;
  std::vector<v1::Answer> records;
  records.reserve(answers.size());
  ProvisionalCount provisional;
  for (const absl::StatusOr<v1::Answer>& answer : answers)
    provisional.Add(records.emplace_back(*answer));
  if (invocation.out == "-") provisional.Warn();
  if (!invocation.bank_out.empty()) TT_RETURN_IF_ERROR(DeliverBank(invocation, records));
  if (!invocation.out.empty())
    TT_RETURN_IF_ERROR(Deliver(invocation, FormatBundle(std::move(records))));
  return Verdict::kDone;
}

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
    report::WriteHtml(entries, text);
  }
  TT_RETURN_IF_ERROR(Deliver(invocation, text.str()));
  ProvisionalCount provisional;
  for (const report::Entry& entry : entries) provisional.Add(entry.answer);
  provisional.Warn();
  return Verdict::kDone;
}

}  // namespace tiletune::cli
