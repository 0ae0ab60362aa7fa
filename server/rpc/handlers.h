#pragma once

#include <functional>

#include "absl/status/status.h"
#include "kernels/catalog.h"
#include "server/jobs/scheduler.h"
#include "server/jobs/sweeper.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// Sends one message of a call's stream, and fails once the caller has gone.
template <typename Response>
using Stream = std::function<absl::Status(const Response&)>;

// The methods of TunerService, without gRPC. service.proto documents them. Thread-safe.
class Handlers {
 public:
  Handlers(const Catalog& catalog, Records& records, Scheduler& scheduler, Sweeper& sweeper,
           Metrics& metrics)
      : catalog_(catalog),
        records_(records),
        scheduler_(scheduler),
        sweeper_(sweeper),
        metrics_(metrics) {}

  absl::Status Lookup(const v1::LookupRequest& request, v1::LookupResponse& response,
                      const StillWanted& still_wanted) const;
  absl::Status BatchLookup(const v1::BatchLookupRequest& request, v1::BatchLookupResponse& response,
                           const StillWanted& still_wanted) const;
  absl::Status Tune(const v1::TuneRequest& request, const Stream<v1::TuneResponse>& send,
                    const StillWanted& still_wanted) const;
  absl::Status Measure(const v1::MeasureRequest& request, const Stream<v1::MeasureResponse>& send,
                       const StillWanted& still_wanted) const;
  absl::Status ListCandidates(const v1::ListCandidatesRequest& request,
                              const Stream<v1::ListCandidatesResponse>& send,
                              const StillWanted& still_wanted) const;
  absl::Status CheckTiling(const v1::CheckTilingRequest& request, v1::CheckTilingResponse& response,
                           const StillWanted& still_wanted) const;
  absl::Status ListRecords(const v1::ListRecordsRequest& request,
                           const Stream<v1::ListRecordsResponse>& send,
                           const StillWanted& still_wanted) const;
  absl::Status Sweep(const v1::SweepRequest& request, const Stream<v1::SweepResponse>& send,
                     const StillWanted& still_wanted) const;
  absl::Status Export(const v1::ExportRequest& request, const Stream<v1::ExportResponse>& send,
                      const StillWanted& still_wanted) const;
  absl::Status Import(const v1::ImportRequest& request, v1::ImportResponse& response,
                      const StillWanted& still_wanted) const;
  absl::Status Forget(const v1::ForgetRequest& request, v1::ForgetResponse& response,
                      const StillWanted& still_wanted) const;
  absl::Status ListTrials(const v1::ListTrialsRequest& request,
                          const Stream<v1::ListTrialsResponse>& send,
                          const StillWanted& still_wanted) const;
  absl::Status Backup(const v1::BackupRequest& request, const Stream<v1::BackupResponse>& send,
                      const StillWanted& still_wanted) const;
  absl::Status ListMisses(const v1::ListMissesRequest& request,
                          const Stream<v1::ListMissesResponse>& send,
                          const StillWanted& still_wanted) const;
  absl::Status ForgetMisses(const v1::ForgetMissesRequest& request,
                            v1::ForgetMissesResponse& response,
                            const StillWanted& still_wanted) const;
  absl::Status ListDevices(const v1::ListDevicesRequest& request, v1::ListDevicesResponse& response,
                           const StillWanted& still_wanted) const;
  absl::Status Diagnose(const v1::DiagnoseRequest& request,
                        const Stream<v1::DiagnoseResponse>& send,
                        const StillWanted& still_wanted) const;
  absl::Status ListJobs(const v1::ListJobsRequest& request, v1::ListJobsResponse& response,
                        const StillWanted& still_wanted) const;
  absl::Status WatchJob(const v1::WatchJobRequest& request,
                        const Stream<v1::WatchJobResponse>& send,
                        const StillWanted& still_wanted) const;
  absl::Status CancelJob(const v1::CancelJobRequest& request, v1::CancelJobResponse& response,
                         const StillWanted& still_wanted) const;

 private:
  // Looks a query up into the `answer` field of a response, and returns the answer's source.
  template <typename Response>
  absl::StatusOr<v1::Source> Answer(const v1::Query& query, const LookupOptions& options,
                                    bool counted, Response& response) const;

  const Catalog& catalog_;
  Records& records_;
  Scheduler& scheduler_;
  Sweeper& sweeper_;
  Metrics& metrics_;
};

}  // namespace tiletune
