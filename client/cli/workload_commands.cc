// The commands that look a whole workload up or tune it, and their gate.
#include <algorithm>
#include <filesystem>
#include <functional>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "client/cli/bank_commands.h"
#include "client/cli/bank_sweep.h"
#include "client/cli/output.h"
#include "client/cli/sweep.h"
#include "client/cli/tables.h"
#include "client/cli/workload_input.h"
#include "tiletune/bundle.h"
#include "tiletune/describe.h"
#include "workload/routing.h"

namespace tiletune::cli {
namespace {

// A gate names this many of the problems that fail it, and counts the rest.
constexpr int64_t kMostListed = 100;

using Results = std::vector<absl::StatusOr<v1::Answer>>;

// Warns of the problems that do not pass the gate, and returns whether there are any. A problem
// that FindRecords found no record for is looked up, to learn if another target has one.
absl::StatusOr<bool> ListGaps(const Invocation& invocation, const std::vector<WorkItem>& items,
                              const Results& answers, const Client& client) {
  int64_t gaps = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    if (answers[i].ok() && WhyGateFails(*answers[i], invocation.gate()).empty()) continue;
    if (++gaps > kMostListed) continue;
    absl::StatusOr<v1::Answer> answer = answers[i];
    if (absl::IsNotFound(answer.status())) {
      TT_ASSIGN_OR_RETURN(const Results looked_up,
                          client.BatchLookup({items[i].query}, /*counted=*/false));
      answer = looked_up.front();
    }
    Warn(answer.ok() ? WhyGateFails(*answer, invocation.gate())
                     : absl::StrCat("not tuned: ", Describe(items[i].query), ": ",
                                    answer.status().message()));
  }
  if (gaps > 0)
    Warn(absl::StrCat(gaps, " of ", items.size(), " problems are not tuned",
                      invocation.require_quiet ? " on a quiet device" : ""));
  return gaps > 0;
}

void PrintAnswers(const Invocation& invocation, const Results& answers) {
  Listing listing(invocation, AnswersView());
  for (const absl::StatusOr<v1::Answer>& answer : answers) {
    if (answer.ok()) listing.Add(*answer);
  }
  listing.Finish();
}

// Says what share of a workload has an answer. Of a profile or a trace, that is a share of all the
// time that it recorded, the skipped kernels' too.
void SayWhatIsCovered(const Invocation& invocation, const Workload& workload,
                      const std::vector<WorkItem>& swept, const Results& answers) {
  absl::flat_hash_set<std::string> answered;
  for (size_t i = 0; i < swept.size(); ++i) {
    if (answers[i].ok()) answered.insert(StableBytesOf(swept[i].query.problem()));
  }
  double all = 0;
  double covered = 0;
  int64_t count = 0;
  for (const WorkItem& item : workload.items) {
    const bool has_answer = answered.contains(StableBytesOf(item.query.problem()));
    all += item.weight;
    covered += has_answer ? item.weight : 0;
    count += has_answer ? 1 : 0;
  }
  const bool of_profile = workload.profiled_us && invocation.shards == 1;
  const double whole = of_profile ? workload.profiled_us.value_or(0) : all;
  const bool of_trace = workload.traced_share && invocation.shards == 1;
  const double share = whole > 0
                           ? covered / whole
                           : static_cast<double>(count) /
                                 static_cast<double>(std::max<size_t>(workload.items.size(), 1));
  Warn(absl::StrFormat(
      "covered %d of %d problems: %.1f%% of the %s%s", count, workload.items.size(),
      100 * share * (of_trace ? workload.traced_share.value_or(1) : 1),
      of_profile ? "profile's time"
      : of_trace ? "trace's time"
                 : "workload, by its weights",
      workload.is_partial && !of_profile ? "; the notes above name what it leaves out" : ""));
}

// Writes a warmup's bundle and bank.
absl::Status Ship(const Invocation& invocation, const Results& answers, const Client& client) {
  std::vector<v1::Answer> records;
  records.reserve(answers.size());
  ProvisionalCount provisional;
  for (const absl::StatusOr<v1::Answer>& answer : answers)
    provisional.Add(records.emplace_back(*answer));
  if (invocation.out == "-") provisional.Warn();
  if (!invocation.cover.empty()) {
    TT_ASSIGN_OR_RETURN(const std::vector<v1::Answer> tables, TablesCovering(records, client));
    std::erase_if(records,
                  [](const v1::Answer& record) { return record.source() == v1::SOURCE_COVERED; });
    records.insert(records.end(), tables.begin(), tables.end());
  }
  if (!invocation.bank_out.empty()) {
    std::vector<v1::Answer> entries = records;
    TT_RETURN_IF_ERROR(ExpandBankTables(entries, client));
    TT_RETURN_IF_ERROR(DeliverBank(invocation, entries));
  }
  return invocation.out.empty() ? absl::OkStatus()
                                : Deliver(invocation, FormatBundle(std::move(records)));
}

// A server meets hundreds of token counts, and up to 15 of them share an entry of a bank.
void JoinRecordedMatmuls(Workload& workload) {
  std::vector<WorkItem>& items = workload.items;
  const auto stock = std::ranges::stable_partition(items, std::not_fn(&WorkItem::runs_on_stock));
  const std::vector<WorkItem> joined = JoinSharedEntries({stock.begin(), stock.end()});
  if (joined.size() < stock.size()) {
    Warn(absl::StrCat(stock.size() - joined.size(),
                      " recorded matmuls share a bank's entry with a more frequent one, which is "
                      "tuned for them"));
  }
  items.erase(stock.begin(), stock.end());
  items.insert(items.end(), joined.begin(), joined.end());
}

// Tunes a workload, and returns its problems as they were tuned. Those for the vendor's operators
// have then been given to an operator, or left out if none reads a bank for them.
absl::StatusOr<std::vector<WorkItem>> TuneAll(const Invocation& invocation,
                                              const Workload& workload, const Client& client,
                                              int32_t& failed) {
  const auto is_for_bank = [&](const WorkItem& item) {
    return item.runs_on_stock ||
           (!invocation.bank_out.empty() && !item.query.problem().has_custom());
  };
  Workload own = workload;
  Workload stock = workload;
  std::erase_if(own.items, is_for_bank);
  std::erase_if(stock.items, std::not_fn(is_for_bank));
  TT_ASSIGN_OR_RETURN(std::vector<WorkItem> items, WeighForSweep(invocation, own, client));
  // The two sweeps share a total budget by the numbers of problems that they can tune.
  const auto own_count = static_cast<double>(own.items.size());
  const auto stock_count = static_cast<double>(std::ranges::count_if(
      RoutesOf(stock.items), [](const Route& route) { return !route.operators.empty(); }));
  const auto with_share_for = [&](double count) {
    Invocation shared = invocation;
    if (shared.total_budget_seconds && count > 0)
      *shared.total_budget_seconds *= count / (own_count + stock_count);
    return shared;
  };
  if (!items.empty() || stock.items.empty()) {
    TT_ASSIGN_OR_RETURN(failed, RunSweep(with_share_for(own_count), items, client));
  }
  if (stock.items.empty()) return items;
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> routed,
                      SweepForBank(with_share_for(stock_count), stock, client, failed));
  items.insert(items.end(), routed.begin(), routed.end());
  return items;
}

// A sweep's bundle has whatever was tuned, but a partial one never replaces an earlier bundle.
absl::Status ShipWhatThereIs(const Invocation& invocation, Results answers, bool is_whole,
                             const Client& client) {
  std::erase_if(answers, [](const auto& answer) { return !answer.ok(); });
  std::error_code ignored;
  if (answers.empty()) {
    Warn(invocation.out + " was not written, since nothing is tuned");
  } else if (!is_whole && std::filesystem::is_regular_file(invocation.out, ignored)) {
    Warn(invocation.out + " was not replaced, since some problems are not tuned");
  } else {
    return Ship(invocation, answers, client);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Verdict> LookupWorkload(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const Workload workload,
                      ReadWorkloadOf(invocation, &client, !invocation.has_gate()));
  const std::vector<WorkItem>& items = workload.items;
  TT_ASSIGN_OR_RETURN(const Results answers, client.BatchLookup(QueriesOf(items)));
  PrintAnswers(invocation, answers);
  bool has_gaps = false;
  if (invocation.has_gate()) {
    TT_ASSIGN_OR_RETURN(has_gaps, ListGaps(invocation, items, answers, client));
  } else if (const auto near = std::ranges::find_if(
                 answers,
                 [](const auto& answer) { return answer.ok() && answer->has_measured_for(); });
             near != answers.end()) {
    Warn(WhyGateFails(**near, {}));
  }
  for (size_t i = 0; i < items.size(); ++i) {
    TT_RETURN_IF_ERROR(WithContext(Describe(items[i].query), answers[i].status()));
  }
  return has_gaps ? Verdict::kGateNotMet : Verdict::kDone;
}

absl::StatusOr<Verdict> Sweep(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(Workload workload, ReadWorkloadOf(invocation, &client));
  JoinRecordedMatmuls(workload);
  int32_t failed = 0;
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items,
                      TuneAll(invocation, workload, client, failed));
  TT_ASSIGN_OR_RETURN(const Results answers, FindSwept(invocation, items, client));
  if (invocation.out != "-") PrintAnswers(invocation, answers);
  if (!invocation.out.empty()) {
    TT_RETURN_IF_ERROR(
        ShipWhatThereIs(invocation, answers, failed == 0 && !workload.is_damaged, client));
  }
  if (workload.is_damaged) return absl::DataLossError(invocation.file + " has damaged files");
  if (failed == 0) return Verdict::kDone;
  return absl::AbortedError(absl::StrCat(failed, " of the problems failed"));
}

absl::StatusOr<Verdict> Warmup(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(Workload workload,
                      ReadWorkloadOf(invocation, &client, /*may_be_empty=*/false));
  JoinRecordedMatmuls(workload);
  int32_t failed = 0;
  TT_ASSIGN_OR_RETURN(const std::vector<WorkItem> items,
                      TuneAll(invocation, workload, client, failed));
  TT_ASSIGN_OR_RETURN(const Results answers, FindSwept(invocation, items, client));
  if (invocation.out != "-") PrintAnswers(invocation, answers);
  // Warmup writes nothing while a problem is untuned, so that a partial bundle never replaces a
  // whole one.
  TT_ASSIGN_OR_RETURN(bool has_gaps, ListGaps(invocation, items, answers, client));
  has_gaps = has_gaps || workload.is_damaged;
  if (!has_gaps) TT_RETURN_IF_ERROR(Ship(invocation, answers, client));
  SayWhatIsCovered(invocation, workload, items, answers);
  return has_gaps ? Verdict::kGateNotMet : Verdict::kDone;
}

}  // namespace tiletune::cli
