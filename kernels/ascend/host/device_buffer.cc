#include "kernels/ascend/host/device_buffer.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "ops/reference/elements.h"

namespace tiletune::ascend {
namespace {

// The size of a guard zone trades how far off a stray write is caught against the bytes copied back
// for each check. A multiple of 512 keeps the data aligned for fast copies.
constexpr int64_t kGuardBytes = 4096;
// The guard zones' mark is neither zero nor poison, so that a stray write of either value shows.
constexpr std::byte kGuardMark{0xA5};

}  // namespace

absl::StatusOr<DeviceBuffer> DeviceBuffer::Allocate(const Acl& acl, int64_t bytes) {
  void* memory = nullptr;
  TT_RETURN_IF_ERROR(acl.Check(
      acl.aclrtMalloc(&memory, bytes + 2 * kGuardBytes, Acl::kHugePagesFirst), "aclrtMalloc"));
  DeviceBuffer buffer;
  buffer.memory_ = {memory, Free{.acl = &acl}};
  buffer.size_ = bytes;
  return buffer;
}

absl::StatusOr<DeviceBuffer> DeviceBuffer::Upload(const Acl& acl,
                                                  std::span<const std::byte> contents) {
  TT_ASSIGN_OR_RETURN(DeviceBuffer buffer, Allocate(acl, std::ssize(contents)));
  TT_RETURN_IF_ERROR(buffer.Fill(-kGuardBytes, buffer.size_ + 2 * kGuardBytes, check::kPoison));
  if (contents.empty()) return buffer;
  TT_RETURN_IF_ERROR(acl.Check(acl.aclrtMemcpy(buffer.data(), contents.size(), contents.data(),
                                               contents.size(), Acl::kHostToDevice),
                               "aclrtMemcpy"));
  return buffer;
}

uint8_t* DeviceBuffer::data() const {
  return memory_ == nullptr ? nullptr : static_cast<uint8_t*>(memory_.get()) + kGuardBytes;
}

absl::Status DeviceBuffer::Poison(int64_t bytes) const {
  TT_RETURN_IF_ERROR(Fill(-kGuardBytes, kGuardBytes, kGuardMark));
  if (bytes > 0) TT_RETURN_IF_ERROR(Fill(0, bytes, check::kPoison));
  const int64_t end = bytes;
  return Fill(end, kGuardBytes, kGuardMark);
}

absl::Status DeviceBuffer::RequireGuardsIntact(int64_t bytes, const char* what) const {
  std::array<std::byte, kGuardBytes> zone{};
  for (const int64_t offset : {-kGuardBytes, bytes}) {
    TT_RETURN_IF_ERROR(CopyOut(offset, zone));
    if (std::ranges::count(zone, kGuardMark) != kGuardBytes) {
      return absl::DataLossError(absl::StrCat("memory next to the ", what, " was written"));
    }
  }
  return absl::OkStatus();
}

absl::Status DeviceBuffer::Download(std::span<std::byte> to) const { return CopyOut(0, to); }

absl::Status DeviceBuffer::Fill(int64_t offset, int64_t bytes, std::byte value) const {
  return acl().Check(acl().aclrtMemset(data() + offset, bytes, static_cast<int32_t>(value), bytes),
                     "aclrtMemset");
}

absl::Status DeviceBuffer::CopyOut(int64_t offset, std::span<std::byte> to) const {
  return acl().Check(
      acl().aclrtMemcpy(to.data(), to.size(), data() + offset, to.size(), Acl::kDeviceToHost),
      "aclrtMemcpy");
}

}  // namespace tiletune::ascend
