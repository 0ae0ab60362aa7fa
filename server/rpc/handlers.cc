#include "server/rpc/handlers.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/field_rules.h"
#include "proto/error.h"
#include "proto/query.h"
#include "server/doctor.h"
#include "server/lookup/lookup.h"

namespace tiletune {
namespace {

// Items in a message of a listing, which keeps it far below gRPC's 4 MiB.
constexpr size_t kPageSize = 500;

// Often enough for a smooth progress bar, and seldom enough not to disturb the timing.
constexpr double kProgressSeconds = 0.2;

// Streams a job until it ends, in whatever way, or until the caller has gone.
template <typename Response>
absl::Status Follow(const Job& job, const Stream<Response>& send) {
  for (double wait = 0;; wait = kProgressSeconds) {
    Job::Snapshot snapshot = job.Await(wait);
    Response response;
    *response.mutable_job() = std::move(snapshot.job);
    if (snapshot.result && snapshot.result->ok()) *response.mutable_answer() = **snapshot.result;
    TT_RETURN_IF_ERROR(send(response));
    if (snapshot.result) return absl::OkStatus();
  }
}

template <typename Response>
absl::Status RunJob(Scheduler& scheduler, JobSpec spec, const Stream<Response>& send) {
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job, scheduler.Submit(std::move(spec)));
  TT_RETURN_IF_ERROR(Follow(*job, send));
  return ToStatus(job->Await(0).job.error());
}

template <typename Request>
std::optional<double> BudgetOf(const Request& request) {
  return request.has_budget_seconds() ? std::optional(request.budget_seconds()) : std::nullopt;
}

bool Matches(const v1::RecordFilter& filter, const v1::Answer& record) {
  return (filter.target().empty() || filter.target() == record.target()) &&
         (filter.kernel().empty() || filter.kernel() == record.kernel()) &&
         (filter.op().empty() || (filter.op() == "matmul") == record.problem().has_matmul());
}

}  // namespace

absl::StatusOr<v1::Answer> Handlers::LookUpAndCount(const v1::Query& query) const {
  absl::StatusOr<v1::Answer> answer = tiletune::Lookup(catalog_, index_, query);
  if (answer.ok() && answer->source() != v1::SOURCE_MEASURED) {
    v1::Query key = KeyOf(*answer);
    key.set_kernel_version(query.kernel_version());
    misses_.Add(key);
  }
  return answer;
}

absl::Status Handlers::Lookup(const v1::LookupRequest& request,
                              v1::LookupResponse& response) const {
  TT_ASSIGN_OR_RETURN(*response.mutable_answer(), LookUpAndCount(request.query()));
  return absl::OkStatus();
}

absl::Status Handlers::BatchLookup(const v1::BatchLookupRequest& request,
                                   v1::BatchLookupResponse& response) const {
  if (request.queries_size() > kMaxBatch) {
    return absl::ResourceExhaustedError(absl::StrCat("queries has ", request.queries_size(),
                                                     " items, above the limit of ", kMaxBatch));
  }
  for (const v1::Query& query : request.queries()) {
    absl::StatusOr<v1::Answer> answer = LookUpAndCount(query);
    if (answer.ok()) {
      *response.add_results()->mutable_answer() = *std::move(answer);
    } else {
      *response.add_results()->mutable_error() = ToError(answer.status());
    }
  }
  return absl::OkStatus();
}

absl::Status Handlers::Tune(const v1::TuneRequest& request,
                            const Stream<v1::TuneResponse>& send) const {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(request.query()));
  TT_RETURN_IF_ERROR(Scheduler::ValidateBudget(BudgetOf(request)));
  const JobSpec spec = {.kind = v1::JOB_KIND_TUNE,
                        .key = key,
                        .budget_seconds = BudgetOf(request),
                        .force = request.force(),
                        .refine = request.refine(),
                        .exhaustive = request.exhaustive(),
                        .seed = request.has_seed() ? std::optional(request.seed()) : std::nullopt};
  if (std::optional<v1::Answer> record = index_.Find(key); record && Satisfies(*record, spec)) {
    v1::TuneResponse response;
    *response.mutable_answer() = *std::move(record);
    return send(response);
  }
  return RunJob(scheduler_, spec, send);
}

absl::Status Handlers::Measure(const v1::MeasureRequest& request,
                               const Stream<v1::MeasureResponse>& send) const {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(request.query()));
  return RunJob(scheduler_,
                {.kind = v1::JOB_KIND_MEASURE,
                 .key = key,
                 .budget_seconds = BudgetOf(request),
                 .tiling = request.tiling()},
                send);
}

absl::Status Handlers::ListCandidates(const v1::ListCandidatesRequest& request,
                                      const Stream<v1::ListCandidatesResponse>& send) const {
  TT_RETURN_IF_ERROR(RequireAtLeast("limit", request.limit(), 0));
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(request.query()));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Tiling> tilings, space->Candidates());
  const size_t count =
      request.limit() == 0 ? tilings.size() : std::min<size_t>(request.limit(), tilings.size());
  for (size_t first = 0; first < count; first += kPageSize) {
    v1::ListCandidatesResponse page;
    page.set_total(static_cast<int32_t>(tilings.size()));
    for (size_t i = first; i < std::min(first + kPageSize, count); ++i) {
      *page.add_candidates() =
          space->MakeAnswer(key, i == 0 ? v1::SOURCE_DEFAULT : v1::SOURCE_CANDIDATE, tilings[i]);
    }
    TT_RETURN_IF_ERROR(send(page));
  }
  return absl::OkStatus();
}

absl::Status Handlers::CheckTiling(const v1::CheckTilingRequest& request,
                                   v1::CheckTilingResponse& response) const {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(request.query()));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
  response = space->Judge(request);
  return absl::OkStatus();
}

absl::Status Handlers::ListRecords(const v1::ListRecordsRequest& request,
                                   const Stream<v1::ListRecordsResponse>& send) const {
  v1::RecordFilter filter = request.filter();
  if (!filter.target().empty()) {
    TT_ASSIGN_OR_RETURN(*filter.mutable_target(), catalog_.CanonicalTarget(filter.target()));
  }
  if (!filter.op().empty() && filter.op() != "matmul" && filter.op() != "softmax") {
    return absl::InvalidArgumentError("filter.op must be matmul or softmax");
  }
  for (size_t first = 0; first < index_.size(); first += kPageSize) {
    v1::ListRecordsResponse page;
    for (v1::Answer& record : index_.Page(first, kPageSize)) {
      if (Matches(filter, record)) *page.add_records() = std::move(record);
    }
    if (!page.records().empty()) TT_RETURN_IF_ERROR(send(page));
  }
  return absl::OkStatus();
}

absl::Status Handlers::ListTrials(const v1::ListTrialsRequest& request,
                                  const Stream<v1::ListTrialsResponse>& send) const {
  TT_ASSIGN_OR_RETURN(v1::Query key, catalog_.MakeKey(request.query()));
  if (const std::optional<v1::Answer> record = index_.Find(key)) key = KeyOf(*record);
  return store_.ForEachRun(
      key, [&](const v1::Provenance& provenance, const std::vector<v1::Trial>& trials) {
        for (size_t first = 0; first < trials.size(); first += kPageSize) {
          v1::ListTrialsResponse page;
          *page.mutable_provenance() = provenance;
          for (size_t i = first; i < std::min(first + kPageSize, trials.size()); ++i)
            *page.add_trials() = trials[i];
          TT_RETURN_IF_ERROR(send(page));
        }
        return absl::OkStatus();
      });
}

absl::Status Handlers::ListMisses(const Stream<v1::ListMissesResponse>& send) const {
  const std::vector<v1::Miss> misses = misses_.List();
  for (size_t first = 0; first < misses.size(); first += kPageSize) {
    v1::ListMissesResponse page;
    for (size_t i = first; i < std::min(first + kPageSize, misses.size()); ++i) {
      *page.add_misses() = misses[i];
    }
    TT_RETURN_IF_ERROR(send(page));
  }
  return absl::OkStatus();
}

absl::Status Handlers::ListDevices(v1::ListDevicesResponse& response) const {
  const std::vector<v1::Job> jobs = scheduler_.queue().List();
  for (const v1::Device& description : catalog_.devices()) {
    v1::Device& device = *response.add_devices();
    device = description;
    if (const auto fault = scheduler_.health().FaultOf(device.id())) device.set_fault(*fault);
    for (const v1::Job& job : jobs) {
      if (job.state() == v1::JOB_STATE_RUNNING && job.device() == device.id())
        device.set_job_id(job.id());
    }
  }
  return absl::OkStatus();
}

absl::Status Handlers::Diagnose(const v1::DiagnoseRequest& request,
                                const Stream<v1::DiagnoseResponse>& send) const {
  return tiletune::Diagnose(catalog_, scheduler_.options(), request.target(),
                            [&](const v1::Finding& finding) {
                              v1::DiagnoseResponse response;
                              *response.mutable_finding() = finding;
                              return send(response);
                            });
}

absl::Status Handlers::ListJobs(v1::ListJobsResponse& response) const {
  for (v1::Job& job : scheduler_.queue().List()) *response.add_jobs() = std::move(job);
  return absl::OkStatus();
}

absl::Status Handlers::WatchJob(const v1::WatchJobRequest& request,
                                const Stream<v1::WatchJobResponse>& send) const {
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job, scheduler_.queue().Find(request.job_id()));
  return Follow(*job, send);
}

absl::Status Handlers::CancelJob(const v1::CancelJobRequest& request,
                                 v1::CancelJobResponse& response) const {
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job, scheduler_.queue().Find(request.job_id()));
  scheduler_.queue().Cancel(job);
  return Follow<v1::WatchJobResponse>(*job, [&](const v1::WatchJobResponse& state) {
    *response.mutable_job() = state.job();
    return absl::OkStatus();
  });
}

}  // namespace tiletune
