#include "server/rpc/handlers.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "api/error.h"
#include "api/field_rules.h"
#include "api/limits.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "server/doctor/doctor.h"
#include "server/store/backup.h"
#include "server/store/key_order.h"
#include "server/store/record_filter.h"

namespace tiletune {
namespace {

// The items in each message of a listing. This many keep a message far below gRPC's limit of 4 MiB.
constexpr size_t kPageSize = 500;

// A job's progress is sent this often: enough for a smooth bar, and too seldom to disturb the
// timing.
constexpr double kProgressSeconds = 0.2;

// Streams a job until it ends, in whatever way, or until the caller has gone.
template <typename Response>
absl::Status Follow(const Job& job, const Stream<Response>& send) {
  for (double wait = 0;; wait = kProgressSeconds) {
    Job::Snapshot snapshot = job.Await(wait);
    Response response;
    *response.mutable_job() = std::move(snapshot.job);
    if constexpr (requires { response.answer(); }) {
      if (snapshot.result && snapshot.result->ok() && (*snapshot.result)->has_tiling()) {
        *response.mutable_answer() = **snapshot.result;
      }
    }
    TT_RETURN_IF_ERROR(send(response));
    if (snapshot.result) return absl::OkStatus();
  }
}

// Follows a job that this call has asked for, and fails as the job does.
template <typename Response>
absl::Status AwaitJob(Job& job, const Stream<Response>& send) {
  const absl::Cleanup leave = [&] { job.Leave(); };
  TT_RETURN_IF_ERROR(Follow(job, send));
  return ToStatus(job.Await(0).job.error());
}

template <typename Response>
absl::Status RunJob(Scheduler& scheduler, JobSpec spec, const Stream<Response>& send) {
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job, scheduler.Submit(std::move(spec)));
  return AwaitJob(*job, send);
}

template <typename Request>
std::optional<double> BudgetOf(const Request& request) {
  return request.has_budget_seconds() ? std::optional(request.budget_seconds()) : std::nullopt;
}

// Gathers the items of a listing into messages.
template <typename Response>
class Pager {
 public:
  explicit Pager(const Stream<Response>& send) : send_(send) {}

  Response& page() { return page_; }

  // Counts an item that was added to the page, and sends the page if it is full or the item large.
  absl::Status Added(bool is_large = false) {
    return ++items_ < kPageSize && !is_large ? absl::OkStatus() : Flush();
  }

  absl::Status Flush() {
    return std::exchange(items_, 0) == 0 ? absl::OkStatus() : send_(std::exchange(page_, {}));
  }

 private:
  const Stream<Response>& send_;
  Response page_;
  size_t items_ = 0;
};

}  // namespace

template <typename Response>
absl::StatusOr<v1::Source> Handlers::Answer(const v1::Query& query, const LookupOptions& options,
                                            bool counted, Response& response) const {
  TT_ASSIGN_OR_RETURN(v1::Query key, catalog_.MakeKey(query));
  absl::StatusOr<SerialisedAnswer> answer = records_.answers().Serve(key, options);
  const bool is_miss =
      answer.ok() ? answer->source != v1::SOURCE_MEASURED && answer->source != v1::SOURCE_COVERED
                  : absl::IsNotFound(answer.status());
  if (is_miss && counted) {
    key.set_kernel_version(query.kernel_version());
    records_.misses().Add(key);
  }
  TT_RETURN_IF_ERROR(answer.status());
  // The answer is put in as an unknown field with its number, so that its bytes reach the wire
  // without being parsed.
  response.GetReflection()->MutableUnknownFields(&response)->AddLengthDelimited(
      Response::kAnswerFieldNumber, answer->bytes);
  return answer->source;
}

absl::Status Handlers::Lookup(const v1::LookupRequest& request, v1::LookupResponse& response,
                              const StillWanted& /*still_wanted*/) const {
  const double start = MonotonicSeconds();
  absl::flat_hash_set<TableIndex::Entry> tables_sent;
  const absl::StatusOr<v1::Source> source =
      Answer(request.query(),
             {.exact = request.exact(),
              .applies_rule = request.applies_rule(),
              .tables_sent = request.with_table() ? &tables_sent : nullptr},
             /*counted=*/true, response);
  metrics_.CountLookups(source.value_or(v1::SOURCE_UNSPECIFIED), 1);
  metrics_.ObserveLookup(MonotonicSeconds() - start);
  return source.status();
}

absl::Status Handlers::BatchLookup(const v1::BatchLookupRequest& request,
                                   v1::BatchLookupResponse& response,
                                   const StillWanted& still_wanted) const {
  const double start = MonotonicSeconds();
  std::array<int, v1::Source_ARRAYSIZE> counts{};
  absl::flat_hash_set<TableIndex::Entry> tables_sent;
  const LookupOptions options = {.exact = request.exact(),
                                 .applies_rule = request.applies_rule(),
                                 .only_measured = request.only_measured(),
                                 .only_covered = request.only_covered(),
                                 .tables_sent = request.with_tables() ? &tables_sent : nullptr};
  for (const v1::Query& query : request.queries()) {
    TT_RETURN_IF_ERROR(still_wanted());
    v1::LookupResult& result = *response.add_results();
    const absl::StatusOr<v1::Source> source = Answer(query, options, !request.uncounted(), result);
    if (!source.ok()) *result.mutable_error() = ToError(source.status());
    if (!absl::IsNotFound(source.status())) ++counts[source.value_or(v1::SOURCE_UNSPECIFIED)];
  }
  for (int source = 0; source <= v1::Source_MAX; ++source) {
    metrics_.CountLookups(static_cast<v1::Source>(source), counts[source]);
  }
  metrics_.ObserveBatch(MonotonicSeconds() - start);
  return absl::OkStatus();
}

absl::Status Handlers::Sweep(const v1::SweepRequest& request, const Stream<v1::SweepResponse>& send,
                             const StillWanted& /*still_wanted*/) const {
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job, sweeper_.Start(request));
  return AwaitJob(*job, send);
}

absl::Status Handlers::Tune(const v1::TuneRequest& request, const Stream<v1::TuneResponse>& send,
                            const StillWanted& /*still_wanted*/) const {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(request.query()));
  TT_RETURN_IF_ERROR(scheduler_.ValidateBudget(BudgetOf(request)));
  const JobSpec spec = {.kind = v1::JOB_KIND_TUNE,
                        .key = key,
                        .budget_seconds = BudgetOf(request),
                        .force = request.force(),
                        .refine = request.refine(),
                        .exhaustive = request.exhaustive(),
                        .seed = request.has_seed() ? std::optional(request.seed()) : std::nullopt};
  if (std::optional<v1::Answer> record = records_.index().Find(key);
      record && Satisfies(*record, spec)) {
    v1::TuneResponse response;
    *response.mutable_answer() = *std::move(record);
    return send(response);
  }
  return RunJob(scheduler_, spec, send);
}

absl::Status Handlers::Measure(const v1::MeasureRequest& request,
                               const Stream<v1::MeasureResponse>& send,
                               const StillWanted& /*still_wanted*/) const {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(request.query()));
  return RunJob(scheduler_,
                {.kind = v1::JOB_KIND_MEASURE,
                 .key = key,
                 .budget_seconds = BudgetOf(request),
                 .tiling = request.tiling()},
                send);
}

absl::Status Handlers::ListCandidates(const v1::ListCandidatesRequest& request,
                                      const Stream<v1::ListCandidatesResponse>& send,
                                      const StillWanted& /*still_wanted*/) const {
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
                                   v1::CheckTilingResponse& response,
                                   const StillWanted& /*still_wanted*/) const {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(request.query()));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
  response = space->Judge(request);
  return absl::OkStatus();
}

absl::Status Handlers::ListRecords(const v1::ListRecordsRequest& request,
                                   const Stream<v1::ListRecordsResponse>& send,
                                   const StillWanted& still_wanted) const {
  Pager pager(send);
  const auto add = [&](v1::Answer& record) {
    const bool is_table = record.has_table();
    *pager.page().add_records() = std::move(record);
    return pager.Added(is_table);
  };
  if (request.tables()) {
    TT_ASSIGN_OR_RETURN(std::vector<v1::Answer> tables, records_.ListTables(request.filter()));
    for (v1::Answer& table : tables) TT_RETURN_IF_ERROR(add(table));
    return absl::OkStatus();
  }
  TT_RETURN_IF_ERROR(records_.ForEach(request.filter(), still_wanted, add));
  return pager.Flush();
}

absl::Status Handlers::Export(const v1::ExportRequest& request,
                              const Stream<v1::ExportResponse>& send,
                              const StillWanted& still_wanted) const {
  // Each record's sort text, and the record's serialised bytes.
  std::vector<std::pair<std::string, std::string>> sorted;
  TT_RETURN_IF_ERROR(records_.ForEach(request.filter(), still_wanted, [&](v1::Answer& record) {
    sorted.emplace_back(SortTextOf(KeyOf(record)), record.SerializeAsString());
    return absl::OkStatus();
  }));
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Answer> tables, records_.ListTables(request.filter()));
  for (const v1::Answer& table : tables)
    sorted.emplace_back(SortTextOf(KeyOf(table)), table.SerializeAsString());
  std::ranges::sort(sorted);
  Pager pager(send);
  for (const auto& [place, bytes] : sorted) {
    v1::Answer& record = *pager.page().add_records();
    std::ignore = record.ParseFromString(bytes);
    record.set_bundle_version(kBundleVersion);
    record.set_bundle_lines(static_cast<int32_t>(sorted.size()));
    TT_RETURN_IF_ERROR(pager.Added(record.has_table()));
  }
  return pager.Flush();
}

absl::Status Handlers::Import(const v1::ImportRequest& request, v1::ImportResponse& response,
                              const StillWanted& still_wanted) const {
  return records_.Import(request, response, still_wanted);
}

absl::Status Handlers::Forget(const v1::ForgetRequest& request, v1::ForgetResponse& response,
                              const StillWanted& still_wanted) const {
  return records_.Forget(request, response, still_wanted);
}

absl::Status Handlers::ListTrials(const v1::ListTrialsRequest& request,
                                  const Stream<v1::ListTrialsResponse>& send,
                                  const StillWanted& /*still_wanted*/) const {
  TT_ASSIGN_OR_RETURN(v1::Query key, catalog_.MakeKey(request.query()));
  if (const std::optional<v1::Answer> record = records_.index().Find(key)) key = KeyOf(*record);
  return records_.store().ForEachRun(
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

absl::Status Handlers::Backup(const v1::BackupRequest& /*request*/,
                              const Stream<v1::BackupResponse>& send,
                              const StillWanted& still_wanted) const {
  return SendBackup(
      records_.store(),
      [&](absl::string_view piece) {
        v1::BackupResponse response;
        response.set_data(std::string(piece));
        response.set_mode(records_.store().mode());
        return send(response);
      },
      still_wanted);
}

absl::Status Handlers::ListMisses(const v1::ListMissesRequest& request,
                                  const Stream<v1::ListMissesResponse>& send,
                                  const StillWanted& /*still_wanted*/) const {
  Pager pager(send);
  TT_ASSIGN_OR_RETURN(const RecordFilter filter, RecordFilter::Create(catalog_, request.filter()));
  for (v1::Miss& miss : records_.misses().List()) {
    if (!filter.Selects(miss.query())) continue;
    *pager.page().add_misses() = std::move(miss);
    TT_RETURN_IF_ERROR(pager.Added());
  }
  return pager.Flush();
}

absl::Status Handlers::ForgetMisses(const v1::ForgetMissesRequest& request,
                                    v1::ForgetMissesResponse& response,
                                    const StillWanted& /*still_wanted*/) const {
  return records_.ForgetMisses(request, response);
}

absl::Status Handlers::ListDevices(const v1::ListDevicesRequest& /*request*/,
                                   v1::ListDevicesResponse& response,
                                   const StillWanted& /*still_wanted*/) const {
  const std::vector<v1::Job> jobs = scheduler_.queue().List();
  for (const v1::Device& description : catalog_.devices()) {
    v1::Device& device = *response.add_devices();
    device = description;
    device.set_reserved(std::ranges::count(scheduler_.devices(), device.id(), &v1::Device::id) ==
                        0);
    if (const auto fault = scheduler_.health().FaultOf(device.id())) device.set_fault(*fault);
    for (const v1::Job& job : jobs) {
      if (job.state() == v1::JOB_STATE_RUNNING && job.device() == device.id())
        device.set_job_id(job.id());
    }
  }
  return absl::OkStatus();
}

absl::Status Handlers::Diagnose(const v1::DiagnoseRequest& request,
                                const Stream<v1::DiagnoseResponse>& send,
                                const StillWanted& still_wanted) const {
  TT_RETURN_IF_ERROR(scheduler_.ValidateBudget(BudgetOf(request)));
  return tiletune::Diagnose(
      catalog_, scheduler_.options(), request,
      [&](const v1::Finding& finding) {
        v1::DiagnoseResponse response;
        *response.mutable_finding() = finding;
        return send(response);
      },
      still_wanted);
}

absl::Status Handlers::ListJobs(const v1::ListJobsRequest& /*request*/,
                                v1::ListJobsResponse& response,
                                const StillWanted& /*still_wanted*/) const {
  for (v1::Job& job : scheduler_.queue().List()) *response.add_jobs() = std::move(job);
  return absl::OkStatus();
}

absl::Status Handlers::WatchJob(const v1::WatchJobRequest& request,
                                const Stream<v1::WatchJobResponse>& send,
                                const StillWanted& /*still_wanted*/) const {
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job, scheduler_.queue().Find(request.job_id()));
  return Follow(*job, send);
}

absl::Status Handlers::CancelJob(const v1::CancelJobRequest& request,
                                 v1::CancelJobResponse& response,
                                 const StillWanted& /*still_wanted*/) const {
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job, scheduler_.queue().Find(request.job_id()));
  scheduler_.queue().Cancel(job);
  return Follow<v1::WatchJobResponse>(*job, [&](const v1::WatchJobResponse& state) {
    *response.mutable_job() = state.job();
    return absl::OkStatus();
  });
}

}  // namespace tiletune
