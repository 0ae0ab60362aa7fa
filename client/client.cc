#include "tiletune/client.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "client/transport.h"
#include "ops/key.h"

namespace tiletune {

std::string DefaultServerAddress() {
  const char* address = std::getenv("TILETUNE_SERVER");
  return address != nullptr && *address != '\0' ? address : kDefaultAddress;
}

Client::Client(const std::string& address, ClientOptions options)
    : transport_(std::make_shared<Transport>(address, std::move(options))) {}

Client Client::WithOptions(const ClientOptions& options) const {
  Client copy = *this;
  copy.transport_ = std::make_shared<Transport>(*transport_, options.timeout_seconds);
  return copy;
}

absl::StatusOr<v1::Answer> Client::Lookup(const v1::Query& query) const {
  v1::LookupRequest request;
  *request.mutable_query() = query;
  TT_ASSIGN_OR_RETURN(v1::LookupResponse response, transport_->Call(&Stub::Lookup, request));
  return std::move(*response.mutable_answer());
}

absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> Client::BatchLookup(
    const std::vector<v1::Query>& queries, bool counted) const {
  v1::BatchLookupRequest options;
  options.set_uncounted(!counted);
  return LookUpAll(queries, options);
}

absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> Client::FindRecords(
    const std::vector<v1::Query>& queries) const {
  v1::BatchLookupRequest options;
  options.set_uncounted(true);
  options.set_only_measured(true);
  return LookUpAll(queries, options);
}

absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> Client::FindCovered(
    const std::vector<v1::Query>& queries) const {
  v1::BatchLookupRequest options;
  options.set_uncounted(true);
  options.set_only_covered(true);
  return LookUpAll(queries, options);
}

absl::StatusOr<v1::Answer> Client::LookupWithTable(const v1::Query& query) const {
  v1::LookupRequest request;
  *request.mutable_query() = query;
  request.set_with_table(true);
  TT_ASSIGN_OR_RETURN(v1::LookupResponse response, transport_->Call(&Stub::Lookup, request));
  return std::move(*response.mutable_answer());
}

absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> Client::BatchLookupWithTables(
    const std::vector<v1::Query>& queries, bool counted) const {
  v1::BatchLookupRequest options;
  options.set_uncounted(!counted);
  options.set_with_tables(true);
  return LookUpAll(queries, options);
}

absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> Client::LookUpAll(
    const std::vector<v1::Query>& queries, const v1::BatchLookupRequest& options) const {
  // Small enough that the client and the daemon work at the same time, and large enough to hide a
  // call's cost.
  constexpr size_t kQueriesPerCall = 125;
  const auto make_request = [&](size_t part) {
    v1::BatchLookupRequest request = options;
    const size_t first = part * kQueriesPerCall;
    for (size_t i = first; i < std::min(first + kQueriesPerCall, queries.size()); ++i) {
      *request.add_queries() = queries[i];
    }
    return request;
  };
  std::vector<absl::StatusOr<v1::Answer>> results;
  results.reserve(queries.size());
  const auto collect = [&](v1::BatchLookupResponse& response) {
    for (v1::LookupResult& result : *response.mutable_results()) {
      if (result.has_answer()) {
        results.emplace_back(std::move(*result.mutable_answer()));
      } else {
        results.emplace_back(ToStatus(result.error()));
      }
    }
  };
  const size_t parts = (queries.size() + kQueriesPerCall - 1) / kQueriesPerCall;
  TT_RETURN_IF_ERROR(transport_->LookUpInParts(parts, make_request, collect));
  return results;
}

absl::StatusOr<v1::Answer> Client::Tune(const v1::TuneRequest& request,
                                        const OnProgress& on_progress) const {
  TT_ASSIGN_OR_RETURN(const v1::TuneResponse last,
                      transport_->Follow(&Stub::Tune, request, on_progress));
  return last.answer();
}

absl::StatusOr<v1::Answer> Client::Measure(const v1::MeasureRequest& request,
                                           const OnProgress& on_progress) const {
  TT_ASSIGN_OR_RETURN(const v1::MeasureResponse last,
                      transport_->Follow(&Stub::Measure, request, on_progress));
  return last.answer();
}

absl::StatusOr<v1::Job> Client::Sweep(const v1::SweepRequest& request,
                                      const OnProgress& on_progress) const {
  TT_ASSIGN_OR_RETURN(const auto last, transport_->Follow(&Stub::Sweep, request, on_progress));
  return last.job();
}

absl::StatusOr<v1::ImportResponse> Client::Import(const v1::ImportRequest& request) const {
  return transport_->Call(&Stub::Import, request);
}

absl::StatusOr<v1::ForgetResponse> Client::Forget(const v1::ForgetRequest& request) const {
  return transport_->Call(&Stub::Forget, request);
}

absl::Status Client::Backup(WritePiece write) const {
  uint32_t ignored = 0;
  return BackupWithMode(write, ignored);
}

absl::Status Client::BackupWithMode(WritePiece write, uint32_t& mode) const {
  absl::Status written;
  const absl::Status read =
      transport_->Read(&Stub::Backup, v1::BackupRequest(), [&](const auto& piece) {
        mode = piece.mode();
        written = write(piece.data());
        return written.ok();
      });
  return written.ok() ? read : written;
}

absl::Status Client::Export(const v1::RecordFilter& filter,
                            const std::function<void(const v1::Answer&)>& visit) const {
  v1::ExportRequest request;
  *request.mutable_filter() = filter;
  return transport_->Read(&Stub::Export, request, [&](const auto& page) {
    for (const v1::Answer& record : page.records()) visit(record);
    return true;
  });
}

absl::StatusOr<std::vector<v1::Answer>> Client::ListCandidates(const v1::Query& query,
                                                               int32_t limit) const {
  v1::ListCandidatesRequest request;
  *request.mutable_query() = query;
  request.set_limit(limit);
  std::vector<v1::Answer> candidates;
  TT_RETURN_IF_ERROR(transport_->Read(&Stub::ListCandidates, request, [&](const auto& page) {
    candidates.insert(candidates.end(), page.candidates().begin(), page.candidates().end());
    return true;
  }));
  return candidates;
}

absl::StatusOr<v1::CheckTilingResponse> Client::CheckTiling(const v1::Query& query,
                                                            const v1::Tiling& tiling) const {
  v1::CheckTilingRequest request;
  *request.mutable_query() = query;
  *request.mutable_tiling() = tiling;
  return transport_->Call(&Stub::CheckTiling, request);
}

absl::StatusOr<v1::CheckTilingResponse> Client::Check(const v1::Answer& answer) const {
  v1::CheckTilingRequest request;
  *request.mutable_query() = KeyOf(answer);
  *request.mutable_tiling() = answer.tiling();
  if (answer.has_ascend()) *request.mutable_ascend() = answer.ascend();
  return transport_->Call(&Stub::CheckTiling, request);
}

absl::Status Client::Diagnose(const std::string& target,
                              const std::function<void(const v1::Finding&)>& visit) const {
  v1::DiagnoseRequest request;
  request.set_target(target);
  return Examine(request, visit);
}

absl::Status Client::Examine(const v1::DiagnoseRequest& request,
                             const std::function<void(const v1::Finding&)>& visit) const {
  return transport_->Read(&Stub::Diagnose, request, [&](const auto& response) {
    visit(response.finding());
    return true;
  });
}

absl::Status Client::ListRecords(const v1::RecordFilter& filter,
                                 const std::function<void(const v1::Answer&)>& visit) const {
  v1::ListRecordsRequest request;
  *request.mutable_filter() = filter;
  return transport_->Read(&Stub::ListRecords, request, [&](const auto& page) {
    for (const v1::Answer& record : page.records()) visit(record);
    return true;
  });
}

absl::Status Client::ListTables(const v1::RecordFilter& filter,
                                const std::function<void(const v1::Answer&)>& visit) const {
  v1::ListRecordsRequest request;
  *request.mutable_filter() = filter;
  request.set_tables(true);
  return transport_->Read(&Stub::ListRecords, request, [&](const auto& page) {
    for (const v1::Answer& table : page.records()) visit(table);
    return true;
  });
}

absl::Status Client::ListTrials(const v1::Query& query,
                                const std::function<void(const v1::Trial&)>& visit) const {
  v1::ListTrialsRequest request;
  *request.mutable_query() = query;
  return transport_->Read(&Stub::ListTrials, request, [&](const auto& page) {
    for (const v1::Trial& trial : page.trials()) visit(trial);
    return true;
  });
}

absl::StatusOr<std::vector<v1::Device>> Client::ListDevices() const {
  TT_ASSIGN_OR_RETURN(const auto response,
                      transport_->Call(&Stub::ListDevices, v1::ListDevicesRequest()));
  return std::vector(response.devices().begin(), response.devices().end());
}

absl::StatusOr<std::vector<v1::Job>> Client::ListJobs() const {
  TT_ASSIGN_OR_RETURN(const auto response,
                      transport_->Call(&Stub::ListJobs, v1::ListJobsRequest()));
  return std::vector(response.jobs().begin(), response.jobs().end());
}

absl::StatusOr<std::vector<v1::Miss>> Client::ListMisses() const { return FindMisses({}); }

absl::StatusOr<v1::ForgetMissesResponse> Client::ForgetMisses(
    const v1::RecordFilter& filter) const {
  v1::ForgetMissesRequest request;
  *request.mutable_filter() = filter;
  return transport_->Call(&Stub::ForgetMisses, request);
}

absl::StatusOr<std::vector<v1::Miss>> Client::FindMisses(const v1::RecordFilter& filter) const {
  v1::ListMissesRequest request;
  *request.mutable_filter() = filter;
  std::vector<v1::Miss> misses;
  TT_RETURN_IF_ERROR(transport_->Read(&Stub::ListMisses, request, [&](const auto& page) {
    misses.insert(misses.end(), page.misses().begin(), page.misses().end());
    return true;
  }));
  return misses;
}

absl::StatusOr<v1::Job> Client::WatchJob(int32_t job_id, const OnProgress& on_progress) const {
  v1::WatchJobRequest request;
  request.set_job_id(job_id);
  TT_ASSIGN_OR_RETURN(const auto last, transport_->Follow(&Stub::WatchJob, request, on_progress));
  return last.job();
}

absl::StatusOr<v1::Job> Client::CancelJob(int32_t job_id) const {
  v1::CancelJobRequest request;
  request.set_job_id(job_id);
  TT_ASSIGN_OR_RETURN(const auto response, transport_->Call(&Stub::CancelJob, request));
  return response.job();
}

}  // namespace tiletune
