#include "server/rpc/tuner_service.h"

#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "api/error.h"
#include "api/limits.h"
#include "base/clock.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "grpcpp/impl/codegen/method_handler.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "server/rpc/request_limits.h"

namespace tiletune {
namespace {

using Context = grpc::ServerContext;
using Method = grpc::internal::RpcServiceMethod;

// Each stream holds a thread for as long as its reader likes, so their number is limited.
constexpr int kMaxStreams = 512;
// A request of this size cannot be beyond any limit, so a lookup need not be scanned.
constexpr size_t kHarmlessBytes = 4096;
// Asking gRPC whether a caller has left costs as much as a lookup, so it is asked only this often.
constexpr double kSecondsBetweenAsking = 0.005;
// An error travels in a header, in which one byte may become three, and a call may have 8 KiB of
// them.
constexpr size_t kLongestErrorBytes = 2500;

absl::Status CallerHasGone() { return absl::CancelledError("the caller has gone"); }

grpc::Status ToGrpc(Context& context, const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  context.AddTrailingMetadata(kDaemonErrorHeader, IsTransient(status) ? kTransientError : "final");
  return {static_cast<grpc::StatusCode>(status.code()),
          Excerpt(status.message(), kLongestErrorBytes)};
}

}  // namespace

TunerService::TunerService(const Handlers& handlers, RequireTrust require_trust)
    : handlers_(handlers),
      require_trust_(std::move(require_trust)),
      last_stream_ended_(MonotonicSeconds()) {
  AddUnary("Lookup", &Handlers::Lookup, {.is_open = true});
  AddUnary("BatchLookup", &Handlers::BatchLookup, {.is_open = true, .most_items = kMaxBatch});
  AddUnary("CheckTiling", &Handlers::CheckTiling, {.is_open = true});
  AddUnary("ListDevices", &Handlers::ListDevices, {.is_open = true});
  AddStream("ListCandidates", &Handlers::ListCandidates, {.is_open = true});
  AddUnary("ListJobs", &Handlers::ListJobs, {});
  AddUnary("Import", &Handlers::Import, {.most_items = kMaxBatch});
  AddUnary("Forget", &Handlers::Forget, {});
  AddUnary("ForgetMisses", &Handlers::ForgetMisses, {});
  AddUnary("CancelJob", &Handlers::CancelJob, {});
  AddStream("ListRecords", &Handlers::ListRecords, {});
  AddStream("ListTrials", &Handlers::ListTrials, {});
  AddStream("ListMisses", &Handlers::ListMisses, {});
  AddStream("Export", &Handlers::Export, {});
  AddStream("WatchJob", &Handlers::WatchJob, {});
  AddStream("Tune", &Handlers::Tune, {});
  AddStream("Measure", &Handlers::Measure, {});
  AddStream("Sweep", &Handlers::Sweep, {.most_items = kMaxWorkloadProblems});
  AddStream("Diagnose", &Handlers::Diagnose, {});
  AddStream("Backup", &Handlers::Backup, {});
}

double TunerService::SecondsIdle() const {
  return streams_[0] + streams_[1] > 0 ? 0 : MonotonicSeconds() - last_stream_ended_;
}

void TunerService::Stop(std::chrono::system_clock::time_point deadline) {
  stopping_ = true;
  // The wait lasts one pause beyond the last stream, since gRPC sends a status after its handler
  // returns.
  const auto any_open = [&] { return streams_[0] + streams_[1] > 0; };
  for (bool open = any_open(); open && std::chrono::system_clock::now() < deadline;) {
    open = any_open();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

// Handlers are called through std::invoke, because GCC 12's UBSan miscompiles `.*` on a captured
// member.
template <typename Request, typename Response>
void TunerService::AddUnary(const char* name,
                            absl::Status (Handlers::*handle)(const Request&, Response&,
                                                             const StillWanted&) const,
                            Rules rules) {
  const auto serve = [this, handle, rules](TunerService* /*service*/, Context* context,
                                           const grpc::ByteBuffer* bytes, Response* response) {
    Request request;
    absl::Status status = rules.is_open ? absl::OkStatus() : require_trust_(*context);
    if (status.ok()) status = Parse(rules, *bytes, request);
    if (status.ok())
      status = std::invoke(handle, handlers_, request, *response, StillWantedBy(*context));
    return ToGrpc(*context, status);
  };
  using Handler = grpc::internal::RpcMethodHandler<TunerService, grpc::ByteBuffer, Response,
                                                   grpc::ByteBuffer, google::protobuf::MessageLite>;
  AddMethod(new Method(paths_.emplace_back(absl::StrCat("/", kName, "/", name)).c_str(),
                       Method::NORMAL_RPC, new Handler(serve, this)));
}

template <typename Request, typename Response>
void TunerService::AddStream(const char* name,
                             absl::Status (Handlers::*handle)(const Request&,
                                                              const Stream<Response>&,
                                                              const StillWanted&) const,
                             Rules rules) {
  // Every stream writes through the base type of its messages, so that gRPC's templates are
  // compiled once.
  using Writer = grpc::ServerWriter<google::protobuf::MessageLite>;
  const auto serve = [this, handle, rules](TunerService* /*service*/, Context* context,
                                           const grpc::ByteBuffer* bytes, Writer* writer) {
    const absl::Status trust = require_trust_(*context);
    if (!rules.is_open && !trust.ok()) return ToGrpc(*context, trust);
    std::atomic<int>& streams = streams_[trust.ok() ? 1 : 0];
    Request request;
    absl::Status status = ++streams <= kMaxStreams
                              ? Parse(rules, *bytes, request)
                              : AsTransient(absl::ResourceExhaustedError(
                                    absl::StrCat(kMaxStreams, " streams are open already")));
    const auto send = [writer](const Response& response) {
      return writer->Write(response) ? absl::OkStatus() : CallerHasGone();
    };
    if (status.ok())
      status = std::invoke(handle, handlers_, request, send, StillWantedBy(*context));
    last_stream_ended_ = MonotonicSeconds();
    --streams;
    return ToGrpc(*context, status);
  };
  using Handler = grpc::internal::ServerStreamingHandler<TunerService, grpc::ByteBuffer,
                                                         google::protobuf::MessageLite>;
  AddMethod(new Method(paths_.emplace_back(absl::StrCat("/", kName, "/", name)).c_str(),
                       Method::SERVER_STREAMING, new Handler(serve, this)));
}

absl::Status TunerService::Parse(const Rules& rules, const grpc::ByteBuffer& bytes,
                                 google::protobuf::Message& request) {
  grpc::Slice whole;
  if (!bytes.TrySingleSlice(&whole).ok() && !bytes.DumpToSingleSlice(&whole).ok()) {
    return absl::InvalidArgumentError("the call has no request");
  }
  const absl::string_view view(reinterpret_cast<const char*>(whole.begin()), whole.size());
  // An item takes two bytes at least, so a small batch cannot have too many either.
  if (view.size() > std::max<size_t>(kHarmlessBytes, 2 * static_cast<size_t>(rules.most_items)))
    TT_RETURN_IF_ERROR(RequireWithinLimits(view, *request.GetDescriptor(), rules.most_items));
  if (request.ParseFromArray(view.data(), static_cast<int>(view.size()))) return absl::OkStatus();
  return absl::InvalidArgumentError("the request is not a valid message");
}

StillWanted TunerService::StillWantedBy(const Context& context) const {
  return [this, &context, asked_at = MonotonicSeconds()]() mutable {
    if (stopping_) return absl::UnavailableError("the daemon is stopping");
    if (MonotonicSeconds() - asked_at < kSecondsBetweenAsking) return absl::OkStatus();
    asked_at = MonotonicSeconds();
    return context.IsCancelled() ? CallerHasGone() : absl::OkStatus();
  };
}

}  // namespace tiletune
