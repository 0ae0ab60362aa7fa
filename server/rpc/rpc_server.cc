#include "server/rpc/rpc_server.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "api/error.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "tiletune/v1/service.grpc.pb.h"

namespace tiletune {
namespace {

using Context = grpc::ServerContext;

// How long the calls under way get to end when the daemon stops.
constexpr std::chrono::seconds kShutdownGrace(2);

// Each stream holds a thread for as long as its reader likes, so their number is limited.
constexpr int kMaxStreams = 512;
// The daemon pings an idle connection this often, to free the streams of hosts that have vanished.
constexpr int kKeepaliveMs = 60000;

// Compares two secrets in a time that does not reveal where they differ.
bool SameSecret(absl::string_view given, absl::string_view secret) {
  if (given.size() != secret.size()) return false;
  volatile int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference = difference | (given[i] ^ secret[i]);
  return difference == 0;
}

std::shared_ptr<grpc::ServerCredentials> TransportFor(const Credentials& credentials) {
  if (credentials.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(
      credentials.ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = credentials.ca;
  tls.pem_key_cert_pairs.push_back(
      {.private_key = credentials.key, .cert_chain = credentials.certificate});
  return grpc::SslServerCredentials(tls);
}

grpc::Status ToGrpc(Context* context, const absl::Status& status) {
  if (!status.ok()) context->AddTrailingMetadata(kDaemonErrorHeader, "1");
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

template <typename Response>
Stream<Response> StreamTo(grpc::ServerWriter<Response>* writer) {
  return [writer](const Response& response) {
    return writer->Write(response) ? absl::OkStatus() : absl::CancelledError("the caller has gone");
  };
}

class TunerService final : public v1::TunerService::Service {
 public:
  TunerService(const Handlers& handlers, std::string token)
      : handlers_(handlers), token_(std::move(token)) {}

  void AwaitStreams(std::chrono::system_clock::time_point deadline) const {
    // The wait lasts one pause beyond the last stream, since gRPC sends a status after its handler
    // returns.
    for (bool open = streams_ > 0; open && std::chrono::system_clock::now() < deadline;) {
      open = streams_ > 0;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  grpc::Status Lookup(Context* context, const v1::LookupRequest* request,
                      v1::LookupResponse* response) override {
    return ToGrpc(context, handlers_.Lookup(*request, *response));
  }
  grpc::Status BatchLookup(Context* context, const v1::BatchLookupRequest* request,
                           v1::BatchLookupResponse* response) override {
    return ToGrpc(context, handlers_.BatchLookup(*request, *response));
  }
  grpc::Status CheckTiling(Context* context, const v1::CheckTilingRequest* request,
                           v1::CheckTilingResponse* response) override {
    return ToGrpc(context, handlers_.CheckTiling(*request, *response));
  }
  grpc::Status CancelJob(Context* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override {
    if (!HasToken(*context)) return Refusal();
    return ToGrpc(context, handlers_.CancelJob(*request, *response));
  }
  grpc::Status ListDevices(Context* context, const v1::ListDevicesRequest* /*request*/,
                           v1::ListDevicesResponse* response) override {
    return ToGrpc(context, handlers_.ListDevices(*response));
  }
  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* /*request*/,
                        v1::ListJobsResponse* response) override {
    return ToGrpc(context, handlers_.ListJobs(*response));
  }
  grpc::Status Tune(Context* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    if (!HasToken(*context)) return Refusal();
    return ToGrpc(context, Streaming([&] { return handlers_.Tune(*request, StreamTo(writer)); }));
  }
  grpc::Status Measure(Context* context, const v1::MeasureRequest* request,
                       grpc::ServerWriter<v1::MeasureResponse>* writer) override {
    if (!HasToken(*context)) return Refusal();
    return ToGrpc(context,
                  Streaming([&] { return handlers_.Measure(*request, StreamTo(writer)); }));
  }
  grpc::Status ListCandidates(Context* context, const v1::ListCandidatesRequest* request,
                              grpc::ServerWriter<v1::ListCandidatesResponse>* writer) override {
    return ToGrpc(context,
                  Streaming([&] { return handlers_.ListCandidates(*request, StreamTo(writer)); }));
  }
  grpc::Status ListRecords(Context* context, const v1::ListRecordsRequest* request,
                           grpc::ServerWriter<v1::ListRecordsResponse>* writer) override {
    return ToGrpc(context,
                  Streaming([&] { return handlers_.ListRecords(*request, StreamTo(writer)); }));
  }
  grpc::Status ListTrials(Context* context, const v1::ListTrialsRequest* request,
                          grpc::ServerWriter<v1::ListTrialsResponse>* writer) override {
    return ToGrpc(context,
                  Streaming([&] { return handlers_.ListTrials(*request, StreamTo(writer)); }));
  }
  grpc::Status Diagnose(Context* context, const v1::DiagnoseRequest* request,
                        grpc::ServerWriter<v1::DiagnoseResponse>* writer) override {
    if (!HasToken(*context)) return Refusal();
    return ToGrpc(context,
                  Streaming([&] { return handlers_.Diagnose(*request, StreamTo(writer)); }));
  }
  grpc::Status ListMisses(Context* context, const v1::ListMissesRequest* /*request*/,
                          grpc::ServerWriter<v1::ListMissesResponse>* writer) override {
    return ToGrpc(context, Streaming([&] { return handlers_.ListMisses(StreamTo(writer)); }));
  }
  grpc::Status Sweep(Context* context, const v1::SweepRequest* request,
                     grpc::ServerWriter<v1::SweepResponse>* writer) override {
    if (!HasToken(*context)) return Refusal();
    return ToGrpc(context, Streaming([&] { return handlers_.Sweep(*request, StreamTo(writer)); }));
  }
  grpc::Status Export(Context* context, const v1::ExportRequest* request,
                      grpc::ServerWriter<v1::ExportResponse>* writer) override {
    return ToGrpc(context, Streaming([&] { return handlers_.Export(*request, StreamTo(writer)); }));
  }
  grpc::Status Import(Context* context, const v1::ImportRequest* request,
                      v1::ImportResponse* response) override {
    if (!HasToken(*context)) return Refusal();
    return ToGrpc(context, handlers_.Import(*request, *response));
  }
  grpc::Status Forget(Context* context, const v1::ForgetRequest* request,
                      v1::ForgetResponse* response) override {
    if (!HasToken(*context)) return Refusal();
    return ToGrpc(context, handlers_.Forget(*request, *response));
  }
  grpc::Status WatchJob(Context* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    return ToGrpc(context,
                  Streaming([&] { return handlers_.WatchJob(*request, StreamTo(writer)); }));
  }
  grpc::Status Backup(Context* context, const v1::BackupRequest* /*request*/,
                      grpc::ServerWriter<v1::BackupResponse>* writer) override {
    if (!HasToken(*context)) return Refusal();
    return ToGrpc(context, Streaming([&] { return handlers_.Backup(StreamTo(writer)); }));
  }

 private:
  bool HasToken(const Context& context) const {
    if (token_.empty()) return true;
    const auto header = context.client_metadata().find("authorization");
    if (header == context.client_metadata().end()) return false;
    const absl::string_view value(header->second.data(), header->second.size());
    constexpr absl::string_view kScheme = "Bearer ";
    return absl::StartsWithIgnoreCase(value, kScheme) &&
           SameSecret(value.substr(kScheme.size()), token_);
  }

  static grpc::Status Refusal() {
    return {grpc::StatusCode::UNAUTHENTICATED,
            "this call needs the daemon's token, which is missing or wrong (see --token-file)"};
  }

  absl::Status Streaming(absl::FunctionRef<absl::Status()> body) {
    absl::Status status =
        ++streams_ <= kMaxStreams
            ? body()
            : absl::ResourceExhaustedError(absl::StrCat(kMaxStreams, " streams are open already"));
    --streams_;
    return status;
  }

  const Handlers& handlers_;
  std::string token_;
  std::atomic<int> streams_ = 0;
};

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(const Handlers& handlers, ListenAddress address, const std::string& token)
      : service_(handlers, token), address_(std::move(address)) {}

  ~GrpcServer() override {
    if (server_ == nullptr) return;
    // After Shutdown, gRPC closes a connection right behind its last status, and a client that is
    // writing just then hears only of a broken pipe. So open streams get to send their status
    // first.
    const auto deadline = std::chrono::system_clock::now() + kShutdownGrace;
    service_.AwaitStreams(deadline);
    server_->Shutdown(deadline);
  }

  absl::Status Listen(const Credentials& credentials) {
    TT_RETURN_IF_ERROR(address_.RequireFree());
    // Debian's Abseil has deadlock detection on, which makes every lock in gRPC take one global
    // lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    // With port reuse on, two daemons would share a port, and each would get half of the calls.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    int port = 0;
    builder.AddListeningPort(address_.ToString(), TransportFor(credentials), &port);
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(
          "cannot listen on " + address_.ToString() + ": it is in use, or cannot be created" +
          (credentials.key.empty() ? "" : ", or --tls-key is not that of --tls-cert"));
    }
    address_.set_port(port);
    return absl::OkStatus();
  }

  void SetHealth(const Health& health) override {
    grpc::HealthCheckServiceInterface& service = *server_->GetHealthCheckService();
    for (const char* whole : {"", v1::TunerService::service_full_name()}) {
      service.SetServingStatus(whole, health.database && health.devices);
    }
    service.SetServingStatus("database", health.database);
    service.SetServingStatus("devices", health.devices);
    service.SetServingStatus("lookup", true);
  }

  std::string address() const override { return address_.ToString(); }

 private:
  TunerService service_;
  ListenAddress address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Handlers& handlers,
                                                            ListenAddress address,
                                                            const Credentials& credentials) {
  auto server = std::make_unique<GrpcServer>(handlers, std::move(address), credentials.token);
  TT_RETURN_IF_ERROR(server->Listen(credentials));
  return server;
}

}  // namespace tiletune
