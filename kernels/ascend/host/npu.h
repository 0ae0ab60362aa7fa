#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/ascend/host/acl.h"
#include "kernels/ascend/host/compiler.h"
#include "kernels/ascend/host/device_buffer.h"

namespace tiletune::ascend {

// An open NPU with one stream, on which launches are timed. An Npu lasts as long as its process and
// does not close the device, since the driver reclaims everything when the process ends.
class Npu {
 public:
  using Enqueue = absl::FunctionRef<absl::Status()>;

  // How L2 is flushed. A kernel of ours reads without writing, so it leaves L2 clean, but it needs
  // the toolkit's compiler. A copy needs none.
  enum class Flush : uint8_t { kByKernel, kByCopy };

  // The most launches in one timing. The host must queue them all while the device works through
  // the flush ahead of them.
  static constexpr int kMostLaunches = 8;

  // Opens a device and runs a flush as a self-test, so that a broken device gives a DeviceFault and
  // no candidate takes the blame.
  static absl::StatusOr<std::unique_ptr<Npu>> Open(const Toolkit& toolkit, int32_t index,
                                                   const std::filesystem::path& kernel_cache,
                                                   Flush flush = Flush::kByKernel);

  absl::Status UseFlush(Flush flush);

  // Makes every flush twice as long, to give the host more time. False if it is at its longest.
  bool LengthenFlush();
  int flush_passes() const { return flush_passes_; }

  const Acl& acl() const { return acl_; }
  const Soc& soc() const { return soc_; }
  const Compiler& compiler() const { return compiler_; }
  void* stream() const { return stream_; }

  // Calls a function that launches kernels, and returns any error that the runtime recorded for the
  // launches. Does not wait for the kernels.
  absl::Status Launch(absl::FunctionRef<void()> launch) const;

  // TimeCold and TimeWarm return the mean time of up to `launches` launches, in microseconds.
  // TimeCold flushes L2 before each launch and then reads only `warm` back in. TimeWarm launches
  // back to back, after one untimed launch if `warm_up`. Both set `*host_was_late` if the device
  // may have waited for the host inside a timed span, which makes the time too long.
  absl::StatusOr<double> TimeCold(Enqueue enqueue, int launches, const DeviceBuffer& warm,
                                  bool* host_was_late = nullptr) const;
  absl::StatusOr<double> TimeWarm(Enqueue enqueue, int launches, bool warm_up,
                                  bool* host_was_late = nullptr) const;

 private:
  struct Span {
    void* start = nullptr;
    void* end = nullptr;
  };

  Npu(const Acl& acl, Soc soc, Compiler compiler)
      : acl_(acl), soc_(std::move(soc)), compiler_(std::move(compiler)) {}

  absl::Status SetUp();
  absl::Status FlushL2() const;
  absl::Status ReadThrough(const DeviceBuffer& buffer) const;
  absl::Status NoteIfBegun(const Span& span, bool* begun) const;
  absl::Status Record(void* event) const;
  absl::Status Synchronise() const;
  absl::StatusOr<double> Microseconds(const Span& span) const;

  Acl acl_;
  Soc soc_;
  Compiler compiler_;
  void* stream_ = nullptr;
  std::vector<Span> spans_;
  DeviceBuffer larger_than_l2_;
  Flush flush_ = Flush::kByCopy;
  int flush_passes_ = 1;
  void (*read_through_)(uint8_t* data, int64_t bytes, int32_t cores, void* stream) = nullptr;
};

// A device's SoC, with the figures that the runtime gives. The device is not opened.
absl::StatusOr<Soc> SocOf(const Acl& acl, int32_t index);

// Opens device `index`, makes it the current one, and returns its SoC.
absl::StatusOr<Soc> SetDevice(const Acl& acl, int32_t index);

}  // namespace tiletune::ascend
