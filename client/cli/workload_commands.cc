// The commands that take a workload.
#include <algorithm>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/report/report.h"
#include "client/workload/native_csv.h"
#include "ops/key.h"
#include "tiletune/bundle.h"
#include "tiletune/describe.h"

namespace tiletune::cli {
namespace {

using Answers = std::vector<absl::StatusOr<v1::Answer>>;

absl::StatusOr<std::vector<WorkItem>> ReadItems(const Invocation& invocation) {
  WorkloadOptions options = invocation.workload;
  options.defaults = invocation.query;
  TT_ASSIGN_OR_RETURN(Workload workload, ReadWorkload(invocation.file, options));
  for (const std::string& note : workload.notes) Warn(invocation.file + ": " + note);
  if (workload.items.empty()) Warn(invocation.file + " has no problems");
  if (invocation.shards == 1) return std::move(workload.items);
  return ShardOf(std::move(workload.items), invocation.shard, invocation.shards);
}

absl::StatusOr<Answers> LookUp(const std::vector<WorkItem>& items, const Client& client,
                               bool counted) {
  std::vector<v1::Query> queries(items.size());
  std::ranges::transform(items, queries.begin(), &WorkItem::query);
  return client.BatchLookup(queries, counted);
}

bool IsMeasured(const absl::StatusOr<v1::Answer>& answer) {
  return answer.ok() && answer->source() == v1::SOURCE_MEASURED;
}

// Warns of each problem that has no measured answer, and returns how many there are.
int64_t ListGaps(const std::vector<WorkItem>& items, const Answers& answers) {
  int64_t gaps = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    if (IsMeasured(answers[i])) continue;
    ++gaps;
    Warn(absl::StrCat("not tuned: ", Describe(items[i].query), answers[i].ok() ? "" : ": ",
                      answers[i].status().message()));
  }
  if (gaps > 0) Warn(absl::StrCat(gaps, " of ", items.size(), " problems are not tuned"));
  return gaps;
}

void PrintAnswers(const Invocation& invocation, const Answers& answers, bool only_measured) {
  Listing listing(invocation, AnswersView());
  for (const absl::StatusOr<v1::Answer>& answer : answers) {
    if (only_measured ? IsMeasured(answer) : answer.ok()) listing.Add(*answer);
  }
  listing.Finish();
}

// Sweeps the problems, prints a summary, and returns how many of them failed.
absl::StatusOr<int32_t> RunSweep(const Invocation& invocation, const std::vector<WorkItem>& items,
                                 const Client& client) {
  v1::SweepRequest request;
  for (const WorkItem& item : items) {
    v1::SweepItem& added = *request.add_items();
    *added.mutable_query() = item.query;
    added.set_weight(item.weight);
  }
  if (invocation.budget_seconds) request.set_budget_seconds(*invocation.budget_seconds);
  if (invocation.total_budget_seconds)
    request.set_total_budget_seconds(*invocation.total_budget_seconds);
  request.set_force(invocation.force);
  request.set_refine(invocation.refine);
  absl::StatusOr<v1::Job> job;
  TT_RETURN_IF_ERROR(FollowJob(client, [&](const Client::OnProgress& on_progress) {
    job = client.Sweep(request, on_progress);
    return job.status();
  }));
  const v1::SweepProgress& sweep = job->sweep();
  for (const v1::SweepFailure& failure : sweep.failures()) {
    Warn(absl::StrCat("failed: ", Describe(failure.query()), ": ", failure.error().message()));
  }
  Warn(absl::StrFormat("%d problems: %d stored already, %d tuned, %d failed, in %.1f s",
                       sweep.total(), sweep.stored(), sweep.tuned(), sweep.failed(),
                       job->progress().search().elapsed_seconds()));
  return sweep.failed();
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
  TT_ASSIGN_OR_RETURN(const Answers answers, LookUp(items, client, /*counted=*/false));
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
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Miss> misses, client.ListMisses());
  std::vector<WorkItem> items;
  for (const v1::Miss& miss : misses) {
    if (invocation.json) std::cout << ToJson(miss) << '\n';
    items.push_back({.query = miss.query(), .weight = static_cast<double>(miss.count())});
  }
  if (!invocation.json) PrintItems(items);
  return Verdict::kDone;
}

absl::StatusOr<Verdict> LookupWorkload(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items, ReadItems(invocation));
  TT_ASSIGN_OR_RETURN(const Answers answers, LookUp(items, client, /*counted=*/true));
  PrintAnswers(invocation, answers, /*only_measured=*/false);
  const bool has_gaps = invocation.require_measured && ListGaps(items, answers) > 0;
  for (size_t i = 0; i < items.size(); ++i) {
    TT_RETURN_IF_ERROR(WithContext(Describe(items[i].query), answers[i].status()));
  }
  return has_gaps ? Verdict::kGateNotMet : Verdict::kDone;
}

absl::StatusOr<Verdict> Sweep(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items, ReadItems(invocation));
  TT_ASSIGN_OR_RETURN(const int32_t failed, RunSweep(invocation, items, client));
  TT_ASSIGN_OR_RETURN(const Answers answers, LookUp(items, client, /*counted=*/false));
  PrintAnswers(invocation, answers, /*only_measured=*/true);
  if (failed == 0) return Verdict::kDone;
  return absl::AbortedError(absl::StrCat(failed, " of the problems failed"));
}

absl::StatusOr<Verdict> Warmup(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items, ReadItems(invocation));
  TT_RETURN_IF_ERROR(RunSweep(invocation, items, client).status());
  TT_ASSIGN_OR_RETURN(const Answers answers, LookUp(items, client, /*counted=*/false));
  if (invocation.out != "-") PrintAnswers(invocation, answers, /*only_measured=*/true);
  // Warmup writes nothing while a problem is untuned, so that a partial bundle never replaces a
  // whole one.
  if (ListGaps(items, answers) > 0) return Verdict::kGateNotMet;
  std::vector<v1::Answer> records;
  records.reserve(answers.size());
  for (const absl::StatusOr<v1::Answer>& answer : answers) records.push_back(*answer);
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
  return Verdict::kDone;
}

}  // namespace tiletune::cli
