#include "server/rpc/rpc_server.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/rpc/tuner_service.h"

namespace tiletune {
namespace {

// How long the calls under way get to end when the daemon stops.
constexpr std::chrono::milliseconds kShutdownGrace(400);

// The daemon pings an idle connection this often, to free the streams of hosts that have vanished.
constexpr int kKeepaliveMs = 60000;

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
    service_.Stop(deadline);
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
    for (const char* whole : {"", TunerService::kName}) {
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
