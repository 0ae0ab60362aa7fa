// The C++ client of tiletuned. Link tiletune::client.
//
// Each method is one call of the API. tiletune/v1/service.proto documents the calls and their
// errors, which arrive as an absl::Status with the same code. No method throws or aborts on bad
// input. A problem that was never tuned is no error: the answer's `source` says what it is.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tiletune/credentials.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// The daemon's address: TILETUNE_SERVER if that is set, else 127.0.0.1:7455.
std::string DefaultServerAddress();

// Takes the next piece of a file. An error ends the transfer.
using WritePiece = absl::FunctionRef<absl::Status(absl::string_view)>;

struct ClientOptions {
  // The deadline of each call that does not stream. A job is bounded by its budget instead.
  double timeout_seconds = 30;
  // Credentials with a CA turn on TLS. To take them from the environment, use
  // Credentials::Load(CredentialFiles::FromEnvironment()).
  Credentials credentials;
};

// A client is thread-safe, and cheap to copy: copies share one connection. Calls fail with
// UNAVAILABLE while the daemon is down, and work again once it is back.
class Client {
 public:
  // Hears a job's state several times a second. Returning false ends the call with CANCELLED, and
  // leaves the job running.
  using OnProgress = std::function<bool(const v1::Job&)>;

  // `address` is HOST:PORT or unix:PATH. The client connects at its first call.
  explicit Client(const std::string& address = DefaultServerAddress(), ClientOptions options = {});

  // A copy of this client with another timeout. It keeps the connection and the credentials.
  Client WithOptions(const ClientOptions& options) const;

  absl::StatusOr<v1::Answer> Lookup(const v1::Query& query) const;

  // Looks up any number of queries, and gives one result for each, in order. Unless `counted`, the
  // queries stay out of the miss log.
  absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> BatchLookup(
      const std::vector<v1::Query>& queries, bool counted = true) const;

  // The stored record of each query, in order; NOT_FOUND where there is none. That is no miss.
  absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> FindRecords(
      const std::vector<v1::Query>& queries) const;

  // Like FindRecords, but a query that a table covers gets its covered answer.
  absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> FindCovered(
      const std::vector<v1::Query>& queries) const;

  // Lookup and BatchLookup, whose answers also have the table that covers them. In a batch, a table
  // comes with at least one of its answers.
  absl::StatusOr<v1::Answer> LookupWithTable(const v1::Query& query) const;
  absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> BatchLookupWithTables(
      const std::vector<v1::Query>& queries, bool counted) const;

  absl::StatusOr<v1::Answer> Tune(const v1::TuneRequest& request,
                                  const OnProgress& on_progress = {}) const;
  absl::StatusOr<v1::Answer> Measure(const v1::MeasureRequest& request,
                                     const OnProgress& on_progress = {}) const;

  // Returns the sweep's job in its final state.
  absl::StatusOr<v1::Job> Sweep(const v1::SweepRequest& request,
                                const OnProgress& on_progress = {}) const;

  // To import a bundle from a file, see <tiletune/bundle.h>.
  absl::StatusOr<v1::ImportResponse> Import(const v1::ImportRequest& request) const;
  absl::StatusOr<v1::ForgetResponse> Forget(const v1::ForgetRequest& request) const;

  // Hands over a copy of the daemon's database, piece by piece.
  absl::Status Backup(WritePiece write) const;
  // Backup, which also sets `mode` to the database's permission bits before the first piece.
  absl::Status BackupWithMode(WritePiece write, uint32_t& mode) const;

  // A `limit` of 0 lists all candidates.
  absl::StatusOr<std::vector<v1::Answer>> ListCandidates(const v1::Query& query,
                                                         int32_t limit = 0) const;

  absl::StatusOr<v1::CheckTilingResponse> CheckTiling(const v1::Query& query,
                                                      const v1::Tiling& tiling) const;

  // CheckTiling for an answer, which needs its key and at least one of `tiling` and `ascend`.
  absl::StatusOr<v1::CheckTilingResponse> Check(const v1::Answer& answer) const;

  // The listings that take `visit` stream, and have no deadline, so `visit` may take its time.
  absl::Status ListRecords(const v1::RecordFilter& filter,
                           const std::function<void(const v1::Answer&)>& visit) const;
  absl::Status ListTables(const v1::RecordFilter& filter,
                          const std::function<void(const v1::Answer&)>& visit) const;
  absl::Status Export(const v1::RecordFilter& filter,
                      const std::function<void(const v1::Answer&)>& visit) const;
  absl::Status ListTrials(const v1::Query& query,
                          const std::function<void(const v1::Trial&)>& visit) const;
  absl::Status Diagnose(const std::string& target,
                        const std::function<void(const v1::Finding&)>& visit) const;
  // Diagnose, with all the options of its request.
  absl::Status Examine(const v1::DiagnoseRequest& request,
                       const std::function<void(const v1::Finding&)>& visit) const;

  absl::StatusOr<std::vector<v1::Device>> ListDevices() const;
  absl::StatusOr<std::vector<v1::Job>> ListJobs() const;
  absl::StatusOr<std::vector<v1::Miss>> ListMisses() const;
  absl::StatusOr<std::vector<v1::Miss>> FindMisses(const v1::RecordFilter& filter) const;
  absl::StatusOr<v1::ForgetMissesResponse> ForgetMisses(const v1::RecordFilter& filter) const;

  // WatchJob and CancelJob return the job in its final state.
  absl::StatusOr<v1::Job> WatchJob(int32_t job_id, const OnProgress& on_progress = {}) const;
  absl::StatusOr<v1::Job> CancelJob(int32_t job_id) const;

 private:
  class Transport;

  absl::StatusOr<std::vector<absl::StatusOr<v1::Answer>>> LookUpAll(
      const std::vector<v1::Query>& queries, const v1::BatchLookupRequest& options) const;

  std::shared_ptr<Transport> transport_;
};

}  // namespace tiletune
