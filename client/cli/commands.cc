#include "client/cli/commands.h"

#include <iostream>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/json.h"
#include "base/status_macros.h"
#include "client/cli/bank_commands.h"
#include "client/cli/output.h"
#include "client/cli/progress_display.h"
#include "client/cli/views.h"
#include "ops/provisional.h"

namespace tiletune::cli {
namespace {

using Result = absl::StatusOr<Verdict>;

template <typename Item>
Result PrintAll(const Invocation& invocation, ListView<Item> view,
                const absl::StatusOr<std::vector<Item>>& items) {
  TT_RETURN_IF_ERROR(items.status());
  Listing listing(invocation, std::move(view));
  for (const Item& item : *items) listing.Add(item);
  return listing.Finish();
}

Verdict PrintAnswer(const Invocation& invocation, const v1::Answer& answer) {
  if (invocation.json) {
    std::cout << ToJson(answer) << '\n';
    ProvisionalCount count;
    count.Add(answer);
    count.Warn();
  } else {
    AnswerView(answer).Print(std::cout);
  }
  return Verdict::kDone;
}

template <typename Request, typename Start>
Result RunJob(const Invocation& invocation, const Client& client, Request request, Start start) {
  *request.mutable_query() = invocation.query;
  if (invocation.budget_seconds) request.set_budget_seconds(*invocation.budget_seconds);
  absl::StatusOr<v1::Answer> answer;
  v1::Job job;
  TT_RETURN_IF_ERROR(FollowJob(
      client,
      [&](const Client::OnProgress& on_progress) {
        answer = (client.*start)(request, on_progress);
        return answer.status();
      },
      &job));
  if (job.progress().search().device_busy() && !IsProvisional(*answer))
    Warn("other work disturbed the job, so the stored record stays as it was");
  return PrintAnswer(invocation, *answer);
}

Result Tune(const Invocation& invocation, const Client& client) {
  v1::TuneRequest request;
  request.set_force(invocation.force);
  request.set_refine(invocation.refine);
  request.set_exhaustive(invocation.exhaustive);
  if (invocation.seed) request.set_seed(*invocation.seed);
  return RunJob(invocation, client, request, &Client::Tune);
}

Result Measure(const Invocation& invocation, const Client& client) {
  v1::MeasureRequest request;
  *request.mutable_tiling() = invocation.tiling;
  return RunJob(invocation, client, request, &Client::Measure);
}

Result Lookup(const Invocation& invocation, const Client& client) {
  if (!invocation.file.empty()) return LookupWorkload(invocation, client);
  TT_ASSIGN_OR_RETURN(const v1::Answer answer, client.Lookup(invocation.query));
  PrintAnswer(invocation, answer);
  const std::string failure = WhyGateFails(answer, invocation.gate());
  if (!invocation.has_gate() || failure.empty()) return Verdict::kDone;
  Warn(failure);
  return Verdict::kGateNotMet;
}

Result Candidates(const Invocation& invocation, const Client& client) {
  return PrintAll(invocation, CandidatesView(),
                  client.ListCandidates(invocation.query, invocation.limit));
}

Result Trials(const Invocation& invocation, const Client& client) {
  Listing listing(invocation, TrialsView());
  TT_RETURN_IF_ERROR(
      client.ListTrials(invocation.query, [&](const v1::Trial& trial) { listing.Add(trial); }));
  return listing.Finish();
}

Result List(const Invocation& invocation, const Client& client) {
  Listing listing(invocation, RecordsView());
  TT_RETURN_IF_ERROR(client.ListRecords(invocation.filter,
                                        [&](const v1::Answer& record) { listing.Add(record); }));
  TT_RETURN_IF_ERROR(
      client.ListTables(invocation.filter, [&](const v1::Answer& table) { listing.Add(table); }));
  return listing.Finish();
}

Result Devices(const Invocation& invocation, const Client& client) {
  return PrintAll(invocation, DevicesView(), client.ListDevices());
}

Result Jobs(const Invocation& invocation, const Client& client) {
  if (!invocation.job_id) return PrintAll(invocation, JobsView(), client.ListJobs());
  const auto watch = [&](int32_t id) {
    ProgressDisplay display;
    return client.WatchJob(id, [&](const v1::Job& state) {
      display.Show(state);
      return true;
    });
  };
  TT_ASSIGN_OR_RETURN(const v1::Job job, watch(*invocation.job_id));
  Result printed = PrintAll<v1::Job>(invocation, JobsView(), std::vector{job});
  if (job.has_error()) return absl::AbortedError(job.error().message());
  return printed;
}

Result Cancel(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const v1::Job job, client.CancelJob(invocation.job_id.value_or(0)));
  return PrintAll<v1::Job>(invocation, JobsView(), std::vector{job});
}

}  // namespace

absl::StatusOr<Verdict> RunCommand(const Invocation& invocation, const Client& client) {
  const std::map<std::string, Result (*)(const Invocation&, const Client&)> commands = {
      {"backup", Backup},
      {"cancel", Cancel},
      {"candidates", Candidates},
      {"check", Check},
      {"devices", Devices},
      {"doctor", Doctor},
      {"jobs", Jobs},
      {"list", List},
      {"lookup", Lookup},
      {"measure", Measure},
      {"trials", Trials},
      {"tune", Tune},
      {"export", Export},
      {"forget", Forget},
      {"import", Import},
      {"misses", Misses},
      {"report", Report},
      {"sweep", Sweep},
      {"warmup", Warmup},
      {kBankForRunCommand, WriteBankForRun}};
  return commands.at(invocation.command)(invocation, client);
}

}  // namespace tiletune::cli
