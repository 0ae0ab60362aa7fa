#include "server/rpc/rpc_server.h"

#include <chrono>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "base/status_macros.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "proto/limits.h"
#include "tiletune/v1/service.grpc.pb.h"

namespace tiletune {
namespace {

using Context = grpc::ServerContext;

constexpr std::chrono::seconds kShutdownGrace(2);

grpc::Status ToGrpc(const absl::Status& status) {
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
  explicit TunerService(const Handlers& handlers) : handlers_(handlers) {}

  grpc::Status Lookup(Context* /*context*/, const v1::LookupRequest* request,
                      v1::LookupResponse* response) override {
    return ToGrpc(handlers_.Lookup(*request, *response));
  }
  grpc::Status BatchLookup(Context* /*context*/, const v1::BatchLookupRequest* request,
                           v1::BatchLookupResponse* response) override {
    return ToGrpc(handlers_.BatchLookup(*request, *response));
  }
  grpc::Status CheckTiling(Context* /*context*/, const v1::CheckTilingRequest* request,
                           v1::CheckTilingResponse* response) override {
    return ToGrpc(handlers_.CheckTiling(*request, *response));
  }
  grpc::Status CancelJob(Context* /*context*/, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override {
    return ToGrpc(handlers_.CancelJob(*request, *response));
  }
  grpc::Status ListDevices(Context* /*context*/, const v1::ListDevicesRequest* /*request*/,
                           v1::ListDevicesResponse* response) override {
    return ToGrpc(handlers_.ListDevices(*response));
  }
  grpc::Status ListJobs(Context* /*context*/, const v1::ListJobsRequest* /*request*/,
                        v1::ListJobsResponse* response) override {
    return ToGrpc(handlers_.ListJobs(*response));
  }
  grpc::Status Tune(Context* /*context*/, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    return ToGrpc(handlers_.Tune(*request, StreamTo(writer)));
  }
  grpc::Status Measure(Context* /*context*/, const v1::MeasureRequest* request,
                       grpc::ServerWriter<v1::MeasureResponse>* writer) override {
    return ToGrpc(handlers_.Measure(*request, StreamTo(writer)));
  }
  grpc::Status ListCandidates(Context* /*context*/, const v1::ListCandidatesRequest* request,
                              grpc::ServerWriter<v1::ListCandidatesResponse>* writer) override {
    return ToGrpc(handlers_.ListCandidates(*request, StreamTo(writer)));
  }
  grpc::Status ListRecords(Context* /*context*/, const v1::ListRecordsRequest* request,
                           grpc::ServerWriter<v1::ListRecordsResponse>* writer) override {
    return ToGrpc(handlers_.ListRecords(*request, StreamTo(writer)));
  }
  grpc::Status ListTrials(Context* /*context*/, const v1::ListTrialsRequest* request,
                          grpc::ServerWriter<v1::ListTrialsResponse>* writer) override {
    return ToGrpc(handlers_.ListTrials(*request, StreamTo(writer)));
  }
  grpc::Status Diagnose(Context* /*context*/, const v1::DiagnoseRequest* request,
                        grpc::ServerWriter<v1::DiagnoseResponse>* writer) override {
    return ToGrpc(handlers_.Diagnose(*request, StreamTo(writer)));
  }
  grpc::Status ListMisses(Context* /*context*/, const v1::ListMissesRequest* /*request*/,
                          grpc::ServerWriter<v1::ListMissesResponse>* writer) override {
    return ToGrpc(handlers_.ListMisses(StreamTo(writer)));
  }
  grpc::Status Sweep(Context* /*context*/, const v1::SweepRequest* request,
                     grpc::ServerWriter<v1::SweepResponse>* writer) override {
    return ToGrpc(handlers_.Sweep(*request, StreamTo(writer)));
  }
  grpc::Status Export(Context* /*context*/, const v1::ExportRequest* request,
                      grpc::ServerWriter<v1::ExportResponse>* writer) override {
    return ToGrpc(handlers_.Export(*request, StreamTo(writer)));
  }
  grpc::Status Import(Context* /*context*/, const v1::ImportRequest* request,
                      v1::ImportResponse* response) override {
    return ToGrpc(handlers_.Import(*request, *response));
  }
  grpc::Status Forget(Context* /*context*/, const v1::ForgetRequest* request,
                      v1::ForgetResponse* response) override {
    return ToGrpc(handlers_.Forget(*request, *response));
  }
  grpc::Status WatchJob(Context* /*context*/, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    return ToGrpc(handlers_.WatchJob(*request, StreamTo(writer)));
  }

 private:
  const Handlers& handlers_;
};

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(const Handlers& handlers, ListenAddress address)
      : service_(handlers), address_(std::move(address)) {}

  ~GrpcServer() override {
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  absl::Status Listen() {
    TT_RETURN_IF_ERROR(address_.RequireFree());
    // Debian's Abseil has this on, which costs every lock in gRPC a turn at one global lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    // Otherwise two daemons would share a port, and each get half of the calls.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    int port = 0;
    builder.AddListeningPort(address_.ToString(), grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError("cannot listen on " + address_.ToString() +
                                    ": it is in use, or cannot be created");
    }
    address_.set_port(port);
    server_->GetHealthCheckService()->SetServingStatus(v1::TunerService::service_full_name(), true);
    return absl::OkStatus();
  }

  std::string address() const override { return address_.ToString(); }

 private:
  TunerService service_;
  ListenAddress address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Handlers& handlers,
                                                            ListenAddress address) {
  auto server = std::make_unique<GrpcServer>(handlers, std::move(address));
  TT_RETURN_IF_ERROR(server->Listen());
  return server;
}

}  // namespace tiletune
