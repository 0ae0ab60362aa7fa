#include "kernels/ascend/runtime/npu.h"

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

// The most launches in one timing: as many as the host can queue while the device works through the
// flush ahead of them. With more, the device could idle inside the timed span.
constexpr int kMostLaunches = 8;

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
  const char* name = acl.aclrtGetSocName();
  absl::StatusOr<Soc> soc = FindSocOrSibling(name == nullptr ? "" : name);
  if (!soc.ok()) return absl::FailedPreconditionError(soc.status().message());
  ApplyRuntimeFigures(acl.ReadFigures(index), *soc);
  return soc;
}

absl::StatusOr<std::unique_ptr<Npu>> Npu::Open(const Toolkit& toolkit, int32_t index,
                                               const std::filesystem::path& kernel_cache) {
  TT_ASSIGN_OR_RETURN(const Acl acl, Acl::Load(toolkit));
  TT_ASSIGN_OR_RETURN(const Soc soc, SetDevice(acl, index));
  std::unique_ptr<Npu> npu(new Npu(acl, soc, Compiler(toolkit, soc.arch, kernel_cache)));
  const LibrarySpec spec = {.source = "read_through.asc", .variant = ""};
  TT_RETURN_IF_ERROR(npu->compiler_.Build(spec));
  TT_ASSIGN_OR_RETURN(const SharedLibrary library,
                      SharedLibrary::Open(npu->compiler_.PathOf(spec)));
  TT_RETURN_IF_ERROR(library.Find("tiletune_read_through", npu->read_through_));
  TT_RETURN_IF_ERROR(BlameDevice(npu->SetUp()));
  return npu;
}

absl::Status Npu::SetUp() {
  // A virtual device may refuse a kernel timeout, so the result is ignored. The daemon's watchdog
  // still ends a hung launch.
  acl_.aclrtSetOpExecuteTimeOut(kKernelTimeoutSeconds);
  TT_RETURN_IF_ERROR(acl_.Check(acl_.aclrtCreateStream(&stream_), "aclrtCreateStream"));
  spans_.resize(kMostLaunches);
  for (Span& span : spans_) {
    for (void** event : {&span.start, &span.end}) {
      TT_RETURN_IF_ERROR(acl_.Check(acl_.aclrtCreateEventExWithFlag(event, Acl::kEventTimeLine),
                                    "aclrtCreateEventExWithFlag"));
    }
  }
  // The flush reads twice the size of L2, as a margin for a cache that does not evict in order.
  TT_ASSIGN_OR_RETURN(larger_than_l2_, DeviceBuffer::Allocate(acl_, 2 * soc_.l2_bytes));
  TT_RETURN_IF_ERROR(larger_than_l2_.Poison(larger_than_l2_.size()));
  TT_RETURN_IF_ERROR(ReadThrough(larger_than_l2_));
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
absl::StatusOr<double> Npu::TimeCold(Enqueue enqueue, int launches,
                                     const DeviceBuffer& warm) const {
  const std::span spans = std::span(spans_).first(std::min(launches, kMostLaunches));
  for (const Span& span : spans) {
    TT_RETURN_IF_ERROR(ReadThrough(larger_than_l2_));
    TT_RETURN_IF_ERROR(ReadThrough(warm));
    TT_RETURN_IF_ERROR(Record(span.start));
    TT_RETURN_IF_ERROR(enqueue());
    TT_RETURN_IF_ERROR(Record(span.end));
  }
  TT_RETURN_IF_ERROR(Synchronise());
  double total = 0;
  for (const Span& span : spans) {
    TT_ASSIGN_OR_RETURN(const double time_us, Microseconds(span));
    total += time_us;
  }
  return total / static_cast<double>(spans.size());
}

absl::StatusOr<double> Npu::TimeWarm(Enqueue enqueue, int launches, bool warm_up) const {
  launches = std::min(launches, kMostLaunches);
  TT_RETURN_IF_ERROR(ReadThrough(larger_than_l2_));
  // The flush of L2 keeps the stream busy while the host queues the timed launches, and the warm-up
  // launch then brings the operands back into L2.
  if (warm_up) TT_RETURN_IF_ERROR(enqueue());
  TT_RETURN_IF_ERROR(Record(spans_.front().start));
  for (int i = 0; i < launches; ++i) TT_RETURN_IF_ERROR(enqueue());
  TT_RETURN_IF_ERROR(Record(spans_.front().end));
  TT_RETURN_IF_ERROR(Synchronise());
  TT_ASSIGN_OR_RETURN(const double time_us, Microseconds(spans_.front()));
  return time_us / launches;
}

absl::Status Npu::ReadThrough(const DeviceBuffer& buffer) const {
  return Launch([&] { read_through_(buffer.data(), buffer.size(), soc_.vector_cores, stream_); });
}

absl::Status Npu::Record(void* event) const {
  return acl_.Check(acl_.aclrtRecordEvent(event, stream_), "aclrtRecordEvent");
}

absl::Status Npu::Synchronise() const {
  return acl_.Check(acl_.aclrtSynchronizeStreamWithTimeout(stream_, kWaitMilliseconds),
                    "aclrtSynchronizeStreamWithTimeout");
}

absl::StatusOr<double> Npu::Microseconds(const Span& span) const {
  float ms = 0;
  TT_RETURN_IF_ERROR(
      acl_.Check(acl_.aclrtEventElapsedTime(&ms, span.start, span.end), "aclrtEventElapsedTime"));
  return std::max(ms * 1e3, kLeastMicroseconds);
}

}  // namespace tiletune::ascend
