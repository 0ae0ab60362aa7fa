#pragma once

#include <functional>

#include "absl/status/status.h"
#include "db/store.h"
#include "kernels/catalog.h"
#include "server/jobs/scheduler.h"
#include "server/lookup/record_index.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// Sends one message of a stream. It fails once the caller has gone.
template <typename Response>
using Stream = std::function<absl::Status(const Response&)>;

// The methods of TunerService, without gRPC. service.proto documents them. Thread-safe.
class Handlers {
 public:
  static constexpr int kMaxBatch = 10000;

  Handlers(const Catalog& catalog, db::Store& store, const RecordIndex& index, MissLog& misses,
           Scheduler& scheduler)
      : catalog_(catalog), store_(store), index_(index), misses_(misses), scheduler_(scheduler) {}

  absl::Status Lookup(const v1::LookupRequest& request, v1::LookupResponse& response) const;
  absl::Status BatchLookup(const v1::BatchLookupRequest& request,
                           v1::BatchLookupResponse& response) const;
  absl::Status Tune(const v1::TuneRequest& request, const Stream<v1::TuneResponse>& send) const;
  absl::Status Measure(const v1::MeasureRequest& request,
                       const Stream<v1::MeasureResponse>& send) const;
  absl::Status ListCandidates(const v1::ListCandidatesRequest& request,
                              const Stream<v1::ListCandidatesResponse>& send) const;
  absl::Status CheckTiling(const v1::CheckTilingRequest& request,
                           v1::CheckTilingResponse& response) const;
  absl::Status ListRecords(const v1::ListRecordsRequest& request,
                           const Stream<v1::ListRecordsResponse>& send) const;
  absl::Status ListTrials(const v1::ListTrialsRequest& request,
                          const Stream<v1::ListTrialsResponse>& send) const;
  absl::Status ListMisses(const Stream<v1::ListMissesResponse>& send) const;
  absl::Status ListDevices(v1::ListDevicesResponse& response) const;
  absl::Status Diagnose(const v1::DiagnoseRequest& request,
                        const Stream<v1::DiagnoseResponse>& send) const;
  absl::Status ListJobs(v1::ListJobsResponse& response) const;
  absl::Status WatchJob(const v1::WatchJobRequest& request,
                        const Stream<v1::WatchJobResponse>& send) const;
  absl::Status CancelJob(const v1::CancelJobRequest& request,
                         v1::CancelJobResponse& response) const;

 private:
  absl::StatusOr<v1::Answer> LookUpAndCount(const v1::Query& query) const;

  const Catalog& catalog_;
  db::Store& store_;
  const RecordIndex& index_;
  MissLog& misses_;
  Scheduler& scheduler_;
};

}  // namespace tiletune
