#include "client/cli/commands.h"

#include <csignal>
#include <iostream>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/cli/progress_display.h"
#include "client/cli/views.h"
#include "proto/describe.h"
#include "proto/json.h"
#include "proto/query.h"

namespace tiletune::cli {
namespace {

using Result = absl::StatusOr<Verdict>;

volatile std::sig_atomic_t interrupted = 0;

// The first Ctrl-C asks for a clean stop; a second has its usual effect.
void CatchInterrupt() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

// Prints JSON as the items come, and a table when they have all come.
template <typename Item>
class Listing {
 public:
  Listing(const Invocation& invocation, ListView<Item> view)
      : json_(invocation.json), view_(std::move(view)) {
    table_.Add(view_.heading);
  }

  void Add(const Item& item) {
    empty_ = false;
    if (json_) {
      std::cout << ToJson(item) << '\n';
    } else {
      table_.Add(view_.row(item));
    }
  }

  Verdict Finish() const {
    if (!json_ && empty_) std::cerr << view_.when_empty << '\n';
    if (!json_ && !empty_) table_.Print(std::cout);
    return Verdict::kDone;
  }

 private:
  bool json_;
  ListView<Item> view_;
  Table table_;
  bool empty_ = true;
};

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
  } else {
    AnswerView(answer).Print(std::cout);
  }
  return Verdict::kDone;
}

// Ctrl-C cancels the job, unless others are waiting for it too.
template <typename Request, typename Start>
Result RunJob(const Invocation& invocation, const Client& client, Request request, Start start) {
  *request.mutable_query() = invocation.query;
  if (invocation.budget_seconds) request.set_budget_seconds(*invocation.budget_seconds);
  CatchInterrupt();
  v1::Job job;
  const absl::StatusOr<v1::Answer> answer = [&] {
    ProgressDisplay display;
    return (client.*start)(request, [&](const v1::Job& state) {
      job = state;
      display.Show(job);
      return interrupted == 0;
    });
  }();
  if (answer.ok()) return PrintAnswer(invocation, *answer);
  if (interrupted == 0 || !absl::IsCancelled(answer.status())) return answer.status();
  if (job.requests() > 1) {
    return absl::CancelledError(
        absl::StrCat("interrupted; job ", job.id(), " goes on for the others who asked"));
  }
  TT_RETURN_IF_ERROR(client.CancelJob(job.id()).status());
  return absl::CancelledError(absl::StrCat("interrupted; job ", job.id(), " was cancelled"));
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
  TT_ASSIGN_OR_RETURN(const v1::Answer answer, client.Lookup(invocation.query));
  PrintAnswer(invocation, answer);
  if (!invocation.require_measured || answer.source() == v1::SOURCE_MEASURED) return Verdict::kDone;
  std::cerr << "tiletune: " << Describe(KeyOf(answer)) << " has not been tuned\n";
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
      {"cancel", Cancel},   {"candidates", Candidates},
      {"check", Check},     {"devices", Devices},
      {"doctor", Doctor},   {"jobs", Jobs},
      {"list", List},       {"lookup", Lookup},
      {"measure", Measure}, {"trials", Trials},
      {"tune", Tune}};
  return commands.at(invocation.command)(invocation, client);
}

}  // namespace tiletune::cli
