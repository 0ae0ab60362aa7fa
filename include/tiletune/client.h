// A C++ client of tiletuned. proto/tiletune/v1/service.proto documents each call and its errors.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/files.h"
#include "tiletune/credentials.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// TILETUNE_SERVER if it is set, else 127.0.0.1:7455.
std::string DefaultServerAddress();

struct ClientOptions {
  // For calls that do not wait for a job. Jobs are bounded by their budgets.
  double timeout_seconds = 30;
  // A CA turns on TLS. For the environment's:
  // Credentials::Load(CredentialFiles::FromEnvironment()).
  Credentials credentials;
};

// Thread-safe, and cheap to copy: copies share one connection. Calls fail with UNAVAILABLE while
// the daemon is down, and work again once it is back.
class Client {
 public:
  // Hears a job's state several times a second. Returning false ends the call with CANCELLED, and
  // leaves the job running.
  using OnProgress = std::function<bool(const v1::Job&)>;

  // `address` is HOST:PORT or unix:PATH. It connects at the first call.
  explicit Client(const std::string& address = DefaultServerAddress(), ClientOptions options = {});

  // A copy on the same connection, with the same credentials.
  Client WithOptions(const ClientOptions& options) const;

  absl::StatusOr<v1::Answer> Lookup(const v1::Query& query) const;

  // One result for each query, in order. Any number may be given. Unless `counted`, they stay out
  // of the miss log.
  absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> BatchLookup(
      const std::vector<v1::Query>& queries, bool counted = true) const;

  absl::StatusOr<v1::Answer> Tune(const v1::TuneRequest& request,
                                  const OnProgress& on_progress = {}) const;
  absl::StatusOr<v1::Answer> Measure(const v1::MeasureRequest& request,
                                     const OnProgress& on_progress = {}) const;

  // Returns the job in its final state.
  absl::StatusOr<v1::Job> Sweep(const v1::SweepRequest& request,
                                const OnProgress& on_progress = {}) const;

  // bundle.h reads and writes the files.
  absl::StatusOr<v1::ImportResponse> Import(const v1::ImportRequest& request) const;
  absl::StatusOr<v1::ForgetResponse> Forget(const v1::ForgetRequest& request) const;

  // Hands over a copy of the daemon's database, piece by piece.
  absl::Status Backup(WritePiece write) const;

  // A limit of 0 means all.
  absl::StatusOr<std::vector<v1::Answer>> ListCandidates(const v1::Query& query,
                                                         int32_t limit = 0) const;

  absl::StatusOr<v1::CheckTilingResponse> CheckTiling(const v1::Query& query,
                                                      const v1::Tiling& tiling) const;

  // The same for an answer's key and both forms of its tiling, of which it needs only one.
  absl::StatusOr<v1::CheckTilingResponse> Check(const v1::Answer& answer) const;

  // These stream, and have no deadline, so `visit` may take its time.
  absl::Status ListRecords(const v1::RecordFilter& filter,
                           const std::function<void(const v1::Answer&)>& visit) const;
  absl::Status Export(const v1::RecordFilter& filter,
                      const std::function<void(const v1::Answer&)>& visit) const;
  absl::Status ListTrials(const v1::Query& query,
                          const std::function<void(const v1::Trial&)>& visit) const;
  absl::Status Diagnose(const std::string& target,
                        const std::function<void(const v1::Finding&)>& visit) const;

  absl::StatusOr<std::vector<v1::Device>> ListDevices() const;
  absl::StatusOr<std::vector<v1::Job>> ListJobs() const;
  absl::StatusOr<std::vector<v1::Miss>> ListMisses() const;

  // Both return the job in its final state.
  absl::StatusOr<v1::Job> WatchJob(int32_t job_id, const OnProgress& on_progress = {}) const;
  absl::StatusOr<v1::Job> CancelJob(int32_t job_id) const;

 private:
  class Transport;

  std::shared_ptr<Transport> transport_;
};

}  // namespace tiletune
