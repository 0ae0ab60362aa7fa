// How a Client makes its calls: deadlines, credentials, retries and errors.
#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/address.h"
#include "api/error.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "tiletune/client.h"
#include "tiletune/v1/service.grpc.pb.h"

namespace tiletune {

using Stub = v1::TunerService::Stub;

// One call of a batch that is under way.
struct BatchCall {
  ~BatchCall() {
    if (ended) return;
    context.TryCancel();
    Await();
  }

  void Await() {
    void* tag = nullptr;
    bool ok = false;
    ended = queue.Next(&tag, &ok);
  }

  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  v1::BatchLookupResponse response;
  grpc::Status status;
  bool ended = false;
};

class Client::Transport {
 public:
  Transport(const std::string& address, ClientOptions options)
      : address_(address),
        options_(std::move(options)),
        channel_(Connect(address, options_.credentials)),
        stub_(channel_) {}

  Transport(const Transport& other, double timeout_seconds)
      : address_(other.address_),
        options_({.timeout_seconds = timeout_seconds, .credentials = other.options_.credentials}),
        channel_(other.channel_),
        stub_(channel_) {}

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    Response response;
    TT_RETURN_IF_ERROR(Attempt([&](bool& /*heard*/) {
      grpc::ClientContext context;
      SetDeadline(context);
      AddToken(context);
      return FromGrpc((stub_.*method)(&context, request, &response), context);
    }));
    return response;
  }

  // Sends a batch of lookups in parts, a few at a time, so that the daemon answers one part while
  // this thread reads another.
  template <typename MakeRequest, typename Visit>
  absl::Status LookUpInParts(size_t parts, MakeRequest make_request, Visit visit) {
    constexpr size_t kMostUnderWay = 4;
    return Attempt([&](bool& heard) {
      std::deque<BatchCall> calls;
      for (size_t sent = 0; sent < parts || !calls.empty(); calls.pop_front()) {
        for (; sent < parts && calls.size() < kMostUnderWay; ++sent) {
          BatchCall& call = calls.emplace_back();
          SetDeadline(call.context);
          stub_.AsyncBatchLookup(&call.context, make_request(sent), &call.queue)
              ->Finish(&call.response, &call.status, &call);
        }
        calls.front().Await();
        TT_RETURN_IF_ERROR(FromGrpc(calls.front().status, calls.front().context));
        heard = true;
        visit(calls.front().response);
      }
      return absl::OkStatus();
    });
  }

  // Reads a stream's messages for as long as `visit` returns true.
  template <typename Request, typename Response, typename Visit>
  absl::Status Read(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                        grpc::ClientContext*, const Request&),
                    const Request& request, Visit visit) {
    return Attempt([&](bool& heard) {
      grpc::ClientContext context;
      AddToken(context);
      const auto reader = (stub_.*method)(&context, request);
      bool abandoned = false;
      for (Response response; reader->Read(&response);) {
        heard = true;
        if (abandoned || visit(response)) continue;
        abandoned = true;
        context.TryCancel();
      }
      const grpc::Status status = reader->Finish();
      return abandoned ? absl::CancelledError("stopped waiting for the job")
                       : FromGrpc(status, context);
    });
  }

  // Reads a job's stream to its end, and returns the last message.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Follow(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                                      grpc::ClientContext*, const Request&),
                                  const Request& request, const OnProgress& on_progress) {
    Response last;
    TT_RETURN_IF_ERROR(Read(method, request, [&](const Response& response) {
      last = response;
      const bool goes_on = !on_progress || !response.has_job() || on_progress(response.job());
      return goes_on || response.job().state() >= v1::JOB_STATE_SUCCEEDED;
    }));
    return last;
  }

 private:
  // The first call after a daemon's restart meets the old connection, so a call that fails before
  // any response is made once more. gRPC's own retries would add a tenth to every lookup.
  template <typename Body>
  static absl::Status Attempt(Body body) {
    bool heard = false;
    const absl::Status status = body(heard);
    return absl::IsUnavailable(status) && !heard ? body(heard) : status;
  }

  void AddToken(grpc::ClientContext& context) const {
    const std::string& token = options_.credentials.token;
    if (!token.empty() && !WithholdsToken())
      context.AddMetadata("authorization", "Bearer " + token);
  }

  static bool IsPlain(const Credentials& credentials) {
    return credentials.ca.empty() && credentials.certificate.empty();
  }

  bool WithholdsToken() const {
    return !options_.credentials.token.empty() && IsPlain(options_.credentials) &&
           !IsLocalAddress(address_);
  }

  void SetDeadline(grpc::ClientContext& context) const {
    // Timeouts are capped, because a very long one, such as infinity, would overflow the clock.
    constexpr double kLongestTimeoutSeconds = 1e8;
    const std::chrono::duration<double> timeout(
        std::min(options_.timeout_seconds, kLongestTimeoutSeconds));
    context.set_deadline(std::chrono::system_clock::now() +
                         std::chrono::ceil<std::chrono::microseconds>(timeout));
  }

  static std::shared_ptr<grpc::Channel> Connect(const std::string& address,
                                                const Credentials& credentials) {
    // gRPC's own back-off grows to two minutes, which would leave a restarted daemon unused that
    // long.
    constexpr int kReconnectMs = 500;
    grpc::ChannelArguments arguments;
    // A proxy meant for downloads must not come between a program and its own host's daemon.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kReconnectMs);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kReconnectMs);
    // Each client has its own connections, so that a new one does not inherit another's wait to
    // reconnect.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
    arguments.SetMaxReceiveMessageSize(kMaxRequestBytes);
    const auto security = IsPlain(credentials)
                              ? grpc::InsecureChannelCredentials()
                              : grpc::SslCredentials({.pem_root_certs = credentials.ca,
                                                      .pem_private_key = credentials.key,
                                                      .pem_cert_chain = credentials.certificate});
    return grpc::CreateCustomChannel(address, security, arguments);
  }

  absl::Status FromGrpc(const grpc::Status& status, const grpc::ClientContext& context) const {
    if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED && WithholdsToken()) {
      return absl::UnauthenticatedError(
          absl::StrCat("the token was not sent, since ", address_,
                       " is beyond loopback and has no TLS (--tls-ca)"));
    }
    const bool unavailable = status.error_code() == grpc::StatusCode::UNAVAILABLE &&
                             !context.GetServerTrailingMetadata().contains(kDaemonErrorHeader);
    // A call can hear of a lost connection a moment before its channel does.
    if (unavailable && channel_->GetState(false) == GRPC_CHANNEL_READY) {
      channel_->WaitForStateChange(
          GRPC_CHANNEL_READY, std::chrono::system_clock::now() + std::chrono::milliseconds(200));
    }
    const bool unreachable = unavailable && channel_->GetState(false) != GRPC_CHANNEL_READY;
    if (!unreachable) {
      const absl::Status error(static_cast<absl::StatusCode>(status.error_code()),
                               status.error_message());
      if (error.ok()) return absl::OkStatus();
      const auto kind = context.GetServerTrailingMetadata().find(kDaemonErrorHeader);
      return kind != context.GetServerTrailingMetadata().end() && kind->second == kTransientError
                 ? AsTransient(error)
                 : error;
    }
    return absl::UnavailableError(
        absl::StrCat("cannot reach tiletuned at ", address_, " (", status.error_message(), ")"));
  }

  std::string address_;
  ClientOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
  Stub stub_;
};

}  // namespace tiletune
