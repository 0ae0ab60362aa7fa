#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <string>

#include "grpcpp/impl/codegen/service_type.h"
#include "grpcpp/server_context.h"
#include "server/rpc/handlers.h"

namespace tiletune {

// The API's methods, as gRPC serves them. It is built by hand and not generated, because a
// generated service parses each request before the handler can look at the caller's token or the
// request's size.
class TunerService final : public grpc::Service {
 public:
  static constexpr const char* kName = "tiletune.v1.TunerService";

  // Says why a caller may make none but the open calls, if that is so.
  using RequireTrust = std::function<absl::Status(const grpc::ServerContext&)>;

  TunerService(const Handlers& handlers, RequireTrust require_trust);

  // For how long no stream has been open.
  double SecondsIdle() const;

  // Tells the calls under way to stop, and waits until the streams have ended or `deadline` has
  // come.
  void Stop(std::chrono::system_clock::time_point deadline);

 private:
  struct Rules {
    bool is_open = false;
    int most_items = 0;  // The limit on the request's list, if it has one.
  };

  template <typename Request, typename Response>
  void AddUnary(const char* name,
                absl::Status (Handlers::*handle)(const Request&, Response&, const StillWanted&)
                    const,
                Rules rules);
  template <typename Request, typename Response>
  void AddStream(const char* name,
                 absl::Status (Handlers::*handle)(const Request&, const Stream<Response>&,
                                                  const StillWanted&) const,
                 Rules rules);

  static absl::Status Parse(const Rules& rules, const grpc::ByteBuffer& bytes,
                            google::protobuf::Message& request);
  StillWanted StillWantedBy(const grpc::ServerContext& context) const;

  const Handlers& handlers_;
  RequireTrust require_trust_;
  std::deque<std::string> paths_;  // gRPC keeps pointers to the methods' names.
  // The open streams of strangers and of trusted callers, so that the former cannot crowd out the
  // latter.
  std::array<std::atomic<int>, 2> streams_{};
  std::atomic<double> last_stream_ended_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace tiletune
