#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/ascend/runtime/acl.h"
#include "kernels/ascend/runtime/compiler.h"
#include "kernels/ascend/runtime/device_buffer.h"

namespace tiletune::ascend {

// An open device with a stream, on which it times launches. It lasts as long as its process, whose
// end makes the driver reclaim everything.
class Npu {
 public:
  using Enqueue = absl::FunctionRef<absl::Status()>;

  // Runs a kernel of its own, so that a device which cannot is a DeviceFault and no candidate's.
  static absl::StatusOr<std::unique_ptr<Npu>> Open(const Toolkit& toolkit, int32_t index,
                                                   const std::filesystem::path& kernel_cache);

  const Acl& acl() const { return acl_; }
  const Soc& soc() const { return soc_; }
  const Compiler& compiler() const { return compiler_; }
  void* stream() const { return stream_; }

  // Runs a function that launches kernels, and gives the runtime's verdict on those launches.
  absl::Status Launch(absl::FunctionRef<void()> launch) const;

  // Each gives the time of one launch, in microseconds. For a cold one, L2 holds only `warm`.
  absl::StatusOr<double> TimeCold(Enqueue enqueue, int launches, const DeviceBuffer& warm) const;
  absl::StatusOr<double> TimeWarm(Enqueue enqueue, int launches, bool warm_up) const;

 private:
  struct Span {
    void* start = nullptr;
    void* end = nullptr;
  };

  Npu(const Acl& acl, Soc soc, Compiler compiler)
      : acl_(acl), soc_(std::move(soc)), compiler_(std::move(compiler)) {}

  absl::Status SetUp();
  absl::Status ReadThrough(const DeviceBuffer& buffer) const;
  absl::Status Record(void* event) const;
  absl::Status Synchronise() const;
  absl::StatusOr<double> Microseconds(const Span& span) const;

  Acl acl_;
  Soc soc_;
  Compiler compiler_;
  void* stream_ = nullptr;
  std::vector<Span> spans_;
  DeviceBuffer larger_than_l2_;
  void (*read_through_)(uint8_t* data, int64_t bytes, int32_t cores, void* stream) = nullptr;
};

// Sets the device, and gives its SoC with the runtime's figures.
absl::StatusOr<Soc> SetDevice(const Acl& acl, int32_t index);

}  // namespace tiletune::ascend
