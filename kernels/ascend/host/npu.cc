#include "kernels/ascend/host/npu.h"

#include <algorithm>

#include "base/shared_library.h"
#include "base/status_macros.h"
#include "kernels/runner.h"

namespace tiletune::ascend {
namespace {

// The time after which the runtime ends a kernel. The runtime's own limit is 18 minutes, for which
// a hung candidate would hold the device.
constexpr uint32_t kKernelTimeoutSeconds = 10;
// The limit of a wait on the stream. It is well above the kernel timeout, so that the wait outlasts
// a hung kernel that a killed worker left behind.
constexpr int32_t kWaitMilliseconds = 30000;

// The longest flush, in passes over its buffer. That is some 20 ms, and a host that needs longer to
// queue a few launches is being held up by other work.
constexpr int kMostFlushPasses = 64;

// The least time reported, so that a coarse clock cannot give zero. No real launch is as short.
constexpr double kLeastMicroseconds = 0.01;

// Turns an error from before any candidate has run into a DeviceFault, unless memory ran out.
absl::Status BlameDevice(const absl::Status& status) {
  if (status.ok() || absl::IsResourceExhausted(status) || IsDeviceFault(status)) return status;
  return DeviceFault(status.message());
}

}  // namespace

absl::StatusOr<Soc> SetDevice(const Acl& acl, int32_t index) {
  TT_RETURN_IF_ERROR(BlameDevice(acl.Check(acl.aclrtSetDevice(index), "aclrtSetDevice")));
  return SocOf(acl, index);
}

absl::StatusOr<Soc> SocOf(const Acl& acl, int32_t index) {
  const char* name = acl.aclrtGetSocName();
  absl::StatusOr<Soc> soc = FindSocOrSibling(name == nullptr ? "" : name);
  if (!soc.ok()) return absl::FailedPreconditionError(soc.status().message());
  ApplyRuntimeFigures(acl.ReadFigures(index), *soc);
  return soc;
}

absl::StatusOr<std::unique_ptr<Npu>> Npu::Open(const Toolkit& toolkit, int32_t index,
                                               const std::filesystem::path& kernel_cache,
                                               Flush flush) {
  TT_ASSIGN_OR_RETURN(const Acl acl, Acl::Load(toolkit));
  TT_ASSIGN_OR_RETURN(const Soc soc, SetDevice(acl, index));
  std::unique_ptr<Npu> npu(new Npu(acl, soc, Compiler(toolkit, soc.arch, kernel_cache)));
  TT_RETURN_IF_ERROR(npu->UseFlush(flush));
  TT_RETURN_IF_ERROR(BlameDevice(npu->SetUp()));
  return npu;
}

absl::Status Npu::UseFlush(Flush flush) {
  if (flush == Flush::kByKernel && read_through_ == nullptr) {
    const LibrarySpec spec = {.source = "read_through.asc", .variant = ""};
    TT_RETURN_IF_ERROR(compiler_.Build(spec));
    TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open(compiler_.PathOf(spec)));
    TT_RETURN_IF_ERROR(library.Find("tiletune_read_through", read_through_));
  }
  flush_ = flush;
  flush_passes_ = 1;
  return absl::OkStatus();
}

bool Npu::LengthenFlush() {
  if (flush_passes_ == kMostFlushPasses) return false;
  flush_passes_ *= 2;
  return true;
}

absl::Status Npu::SetUp() {
  // A virtual device may refuse a kernel timeout, so the result is ignored. The daemon's watchdog
  // still ends a hung launch.
  acl_.aclrtSetOpExecuteTimeOut(kKernelTimeoutSeconds);
  acl_.ForgetExplanations();
  TT_RETURN_IF_ERROR(acl_.Check(acl_.aclrtCreateStream(&stream_), "aclrtCreateStream"));
  spans_.resize(kMostLaunches);
  for (Span& span : spans_) {
    for (void** event : {&span.start, &span.end}) {
      TT_RETURN_IF_ERROR(acl_.Check(acl_.aclrtCreateEventExWithFlag(event, Acl::kEventTimeLine),
                                    "aclrtCreateEventExWithFlag"));
    }
  }
  // The flush touches twice the size of L2, as a margin for a cache that does not evict in order.
  TT_ASSIGN_OR_RETURN(larger_than_l2_, DeviceBuffer::Allocate(acl_, 2 * soc_.l2_bytes));
  TT_RETURN_IF_ERROR(larger_than_l2_.Poison(larger_than_l2_.size()));
  TT_RETURN_IF_ERROR(FlushL2());
  TT_RETURN_IF_ERROR(Synchronise());
  return larger_than_l2_.RequireGuardsIntact(larger_than_l2_.size(), "self-test's buffer");
}

absl::Status Npu::Launch(absl::FunctionRef<void()> launch) const {
  // Reading the last error clears it, so that an earlier call's error is not blamed on the launch.
  acl_.aclrtGetLastError(Acl::kThreadLevel);
  launch();
  return acl_.Check(acl_.aclrtGetLastError(Acl::kThreadLevel), "the launch");
}

// An idle stream would stamp the start event before the host has submitted the kernel. So a flush
// of L2 is always queued first, and the host does not wait until all launches are queued.
absl::StatusOr<double> Npu::TimeCold(Enqueue enqueue, int launches, const DeviceBuffer& warm,
                                     bool* host_was_late) const {
  const std::span spans = std::span(spans_).first(std::min(launches, kMostLaunches));
  for (const Span& span : spans) {
    TT_RETURN_IF_ERROR(FlushL2());
    TT_RETURN_IF_ERROR(ReadThrough(warm));
    TT_RETURN_IF_ERROR(Record(span.start));
    TT_RETURN_IF_ERROR(enqueue());
    TT_RETURN_IF_ERROR(Record(span.end));
    TT_RETURN_IF_ERROR(NoteIfBegun(span, host_was_late));
  }
  TT_RETURN_IF_ERROR(Synchronise());
  double total = 0;
  for (const Span& span : spans) {
    TT_ASSIGN_OR_RETURN(const double time_us, Microseconds(span));
    total += time_us;
  }
  return total / static_cast<double>(spans.size());
}

absl::StatusOr<double> Npu::TimeWarm(Enqueue enqueue, int launches, bool warm_up,
                                     bool* host_was_late) const {
  launches = std::min(launches, kMostLaunches);
  TT_RETURN_IF_ERROR(FlushL2());
  // The flush of L2 keeps the stream busy while the host queues the timed launches, and the warm-up
  // launch then brings the operands back into L2.
  if (warm_up) TT_RETURN_IF_ERROR(enqueue());
  TT_RETURN_IF_ERROR(Record(spans_.front().start));
  for (int i = 0; i < launches; ++i) TT_RETURN_IF_ERROR(enqueue());
  TT_RETURN_IF_ERROR(Record(spans_.front().end));
  TT_RETURN_IF_ERROR(NoteIfBegun(spans_.front(), host_was_late));
  TT_RETURN_IF_ERROR(Synchronise());
  TT_ASSIGN_OR_RETURN(const double time_us, Microseconds(spans_.front()));
  return time_us / launches;
}

absl::Status Npu::FlushL2() const {
  for (int pass = 0; pass < flush_passes_; ++pass) TT_RETURN_IF_ERROR(ReadThrough(larger_than_l2_));
  return absl::OkStatus();
}

absl::Status Npu::ReadThrough(const DeviceBuffer& buffer) const {
  if (flush_ == Flush::kByKernel)
    return Launch([&] { read_through_(buffer.data(), buffer.size(), soc_.vector_cores, stream_); });
  // A copy writes to the second half of the flush's buffer, which is as much as L2 holds.
  const int64_t half = larger_than_l2_.size() / 2;
  return acl_.Check(
      acl_.aclrtMemcpyAsync(larger_than_l2_.data() + half, half, buffer.data(),
                            std::min(buffer.size(), half), Acl::kDeviceToDevice, stream_),
      "aclrtMemcpyAsync");
}

// Called once all of a span is queued. If its start has not been stamped yet, the device cannot run
// out of work inside the span.
absl::Status Npu::NoteIfBegun(const Span& span, bool* begun) const {
  int status = 0;
  TT_RETURN_IF_ERROR(
      acl_.Check(acl_.aclrtQueryEventStatus(span.start, &status), "aclrtQueryEventStatus"));
  if (begun != nullptr && status == Acl::kEventComplete) *begun = true;
  return absl::OkStatus();
}

absl::Status Npu::Record(void* event) const {
  return acl_.Check(acl_.aclrtRecordEvent(event, stream_), "aclrtRecordEvent");
}

absl::Status Npu::Synchronise() const {
  TT_RETURN_IF_ERROR(acl_.Check(acl_.aclrtSynchronizeStreamWithTimeout(stream_, kWaitMilliseconds),
                                "aclrtSynchronizeStreamWithTimeout"));
  acl_.ForgetExplanations();
  return absl::OkStatus();
}

absl::StatusOr<double> Npu::Microseconds(const Span& span) const {
  float ms = 0;
  TT_RETURN_IF_ERROR(
      acl_.Check(acl_.aclrtEventElapsedTime(&ms, span.start, span.end), "aclrtEventElapsedTime"));
  return std::max(ms * 1e3, kLeastMicroseconds);
}

}  // namespace tiletune::ascend
