#include "server/rpc/rpc_server.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/server_posix.h"
#include "server/rpc/local_users.h"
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

// Compares two secrets in a time that does not reveal where they differ.
bool SameSecret(absl::string_view given, absl::string_view secret) {
  if (given.size() != secret.size()) return false;
  volatile int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference = difference | (given[i] ^ secret[i]);
  return difference == 0;
}

absl::Status RequireToken(const grpc::ServerContext& context, const std::string& token) {
  constexpr absl::string_view kScheme = "Bearer ";
  const auto header = context.client_metadata().find("authorization");
  if (header != context.client_metadata().end()) {
    const absl::string_view value(header->second.data(), header->second.size());
    if (absl::StartsWithIgnoreCase(value, kScheme) &&
        SameSecret(value.substr(kScheme.size()), token))
      return absl::OkStatus();
  }
  return absl::UnauthenticatedError(
      "this call needs the daemon's token, which is missing or wrong (see --token-file)");
}

absl::Status RefuseStranger() {
  return absl::UnauthenticatedError(
      "only the daemon's own user and root may make this call; tiletuned admits others with "
      "--allow-user or --token-file");
}

// One gRPC server, with its service.
class Endpoint {
 public:
  Endpoint(const Handlers& handlers, TunerService::RequireTrust require_trust)
      : service_(handlers, std::move(require_trust)) {}

  // Without an address, the server gets its connections from Adopt. Returns false on a failure.
  bool Start(const std::string& address, const Credentials& credentials, int& port) {
    grpc::ServerBuilder builder;
    // With port reuse on, two daemons would share a port, and each would get half of the calls.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    if (!address.empty()) builder.AddListeningPort(address, TransportFor(credentials), &port);
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    return server_ != nullptr;
  }

  void Adopt(int fd) { grpc::AddInsecureChannelFromFd(server_.get(), fd); }

  void Stop(std::chrono::system_clock::time_point deadline) {
    if (server_ == nullptr) return;
    // After Shutdown, gRPC closes a connection right behind its last status, and a client that is
    // writing just then hears only of a broken pipe. So open streams get to send their status
    // first.
    service_.Stop(deadline);
    server_->Shutdown(deadline);
  }

  void SetHealth(const Health& health) {
    grpc::HealthCheckServiceInterface& service = *server_->GetHealthCheckService();
    for (const char* whole : {"", TunerService::kName}) {
      service.SetServingStatus(whole, health.database && health.devices);
    }
    service.SetServingStatus("database", health.database);
    service.SetServingStatus("devices", health.devices);
    service.SetServingStatus("lookup", true);
  }

  const TunerService& service() const { return service_; }

 private:
  TunerService service_;
  std::unique_ptr<grpc::Server> server_;
};

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(const Handlers& handlers, ListenAddress address, Access access)
      : address_(std::move(address)), access_(std::move(access)) {
    endpoints_.emplace_back(
        handlers, [this](const grpc::ServerContext& context) { return RequireTrust(context); });
    if (SortsConnections())
      endpoints_.emplace_back(
          handlers, [](const grpc::ServerContext& /*context*/) { return RefuseStranger(); });
  }

  ~GrpcServer() override {
    listener_.reset();
    const auto deadline = std::chrono::system_clock::now() + kShutdownGrace;
    for (Endpoint& endpoint : endpoints_) endpoint.Stop(deadline);
  }

  absl::Status Listen() {
    TT_RETURN_IF_ERROR(address_.RequireFree());
    // Debian's Abseil has deadlock detection on, which makes every lock in gRPC take one global
    // lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    int port = 0;
    for (Endpoint& endpoint : endpoints_) {
      if (endpoint.Start(SortsConnections() ? "" : address_.ToString(), access_.credentials, port))
        continue;
      return absl::UnavailableError(
          "cannot listen on " + address_.ToString() + ": it is in use, or cannot be created" +
          (access_.credentials.key.empty() ? "" : ", or --tls-key is not that of --tls-cert"));
    }
    port_ = port;
    if (!SortsConnections()) return absl::OkStatus();
    TT_ASSIGN_OR_RETURN(listener_,
                        SocketListener::Start(address_.socket_path(), [this](int fd, uid_t user) {
                          (Trusts(user) ? endpoints_.front() : endpoints_.back()).Adopt(fd);
                        }));
    return absl::OkStatus();
  }

  void SetHealth(const Health& health) override {
    for (Endpoint& endpoint : endpoints_) endpoint.SetHealth(health);
  }

  double SecondsIdle() const override { return endpoints_.front().service().SecondsIdle(); }

  std::string address() const override {
    ListenAddress bound = address_;
    bound.set_port(port_);
    return bound.ToString();
  }

 private:
  // A call on a socket file does not show its user, so strangers get a server of their own.
  bool SortsConnections() const {
    return access_.users && address_.is_socket() && access_.credentials.certificate.empty();
  }

  bool Trusts(std::optional<uid_t> user) const {
    return !access_.users || (user && access_.users->contains(*user));
  }

  absl::Status RequireTrust(const grpc::ServerContext& context) const {
    if (!access_.credentials.token.empty()) return RequireToken(context, access_.credentials.token);
    if (!access_.users || SortsConnections() || Trusts(UserOfLoopbackPeer(context.peer(), port_)))
      return absl::OkStatus();
    return RefuseStranger();
  }

  const ListenAddress address_;
  const Access access_;
  std::atomic<int> port_ = 0;
  std::deque<Endpoint> endpoints_;  // If there are two, the second is for strangers.
  std::unique_ptr<SocketListener> listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Handlers& handlers,
                                                            ListenAddress address,
                                                            const Access& access) {
  auto server = std::make_unique<GrpcServer>(handlers, std::move(address), access);
  TT_RETURN_IF_ERROR(server->Listen());
  return server;
}

}  // namespace tiletune
