#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/ascend/host/acl.h"

namespace tiletune::ascend {

// Device memory between two guard zones, which reveal a kernel's stray writes. The zones also take
// the reads that a copy of whole fractals makes past the end of an operand. The Acl must outlive
// every DeviceBuffer made with it.
class DeviceBuffer {
 public:
  static absl::StatusOr<DeviceBuffer> Allocate(const Acl& acl, int64_t bytes);

  // Allocates a buffer that holds a copy of `contents`, with poison in both guard zones.
  static absl::StatusOr<DeviceBuffer> Upload(const Acl& acl, std::span<const std::byte> contents);

  DeviceBuffer() = default;

  uint8_t* data() const;
  int64_t size() const { return size_; }

  // Fills the buffer's first `bytes` with poison, and marks a guard zone on each side of that
  // range.
  absl::Status Poison(int64_t bytes) const;

  // Returns DATA_LOSS, naming the buffer as `what`, if a guard zone that Poison(bytes) marked has
  // been overwritten.
  absl::Status RequireGuardsIntact(int64_t bytes, const char* what) const;

  absl::Status Download(std::span<std::byte> to) const;

 private:
  struct Free {
    void operator()(void* data) const { acl->aclrtFree(data); }
    const Acl* acl;
  };

  const Acl& acl() const { return *memory_.get_deleter().acl; }
  absl::Status Fill(int64_t offset, int64_t bytes, std::byte value) const;
  absl::Status CopyOut(int64_t offset, std::span<std::byte> to) const;

  std::unique_ptr<void, Free> memory_;
  int64_t size_ = 0;
};

}  // namespace tiletune::ascend
