#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"

namespace tiletune::cpu {

// Memory between two guard zones, on huge pages where the system grants them. Pages that cannot be
// touched lie beyond the zones, so that a longer overrun is a crash.
class GuardedBuffer {
 public:
  static absl::StatusOr<GuardedBuffer> Allocate(int64_t bytes);

  GuardedBuffer() = default;

  std::span<std::byte> data() const { return data_; }

  // Fills the guard zones around the first `bytes` bytes.
  void ArmGuards(int64_t bytes) const;
  bool GuardsIntact(int64_t bytes) const;

  // After this call, a write to the buffer crashes the process.
  void MakeReadOnly() const;

 private:
  struct Unmap {
    void operator()(void* start) const;
    size_t bytes;
  };

  std::unique_ptr<void, Unmap> mapping_;
  std::span<std::byte> accessible_;
  std::span<std::byte> data_;
};

}  // namespace tiletune::cpu
