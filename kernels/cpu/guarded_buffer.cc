#include "kernels/cpu/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/arithmetic.h"
#include "base/system.h"
#include "ops/reference/elements.h"
#include "tiletune/describe.h"

namespace tiletune::cpu {
namespace {

// A wider guard zone catches stray writes from further away, but is filled and compared in every
// check. A whole page also keeps the data aligned.
constexpr int64_t kGuardBytes = 4 * kKiB;
// The size of a transparent huge page on x86-64, and on Arm with 4 KiB pages.
constexpr int64_t kHugePageBytes = 2 * kMiB;

}  // namespace

absl::StatusOr<GuardedBuffer> GuardedBuffer::Allocate(int64_t bytes) {
  const int64_t needed = bytes + 2 * kGuardBytes;
  // A small buffer would waste most of a huge page, and needs few TLB entries anyway.
  const bool huge = needed >= kHugePageBytes / 4;
  const int64_t page = huge ? kHugePageBytes : getpagesize();
  const size_t accessible = RoundUp(needed, page);
  // One inaccessible page on each side, and one page of room to align the start.
  const size_t mapped = accessible + 3 * page;
  const auto failure = [&] {
    return ErrnoError(absl::StatusCode::kResourceExhausted,
                      absl::StrCat("cannot allocate ", DescribeBytes(static_cast<double>(bytes))));
  };
  void* start = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return failure();
  GuardedBuffer buffer;
  buffer.mapping_ = {start, Unmap{mapped}};

  void* first = static_cast<std::byte*>(start) + page;
  size_t room = mapped - page;
  std::align(page, accessible, first, room);
  if (mprotect(first, accessible, PROT_READ | PROT_WRITE) != 0) return failure();
  if (huge) madvise(first, accessible, MADV_HUGEPAGE);
  buffer.accessible_ = {static_cast<std::byte*>(first), accessible};
  buffer.data_ = buffer.accessible_.subspan(kGuardBytes, bytes);
  buffer.ArmGuards(bytes);
  return buffer;
}

// The guard zones hold poison, so that a value read from beyond an input spoils the result.
void GuardedBuffer::ArmGuards(int64_t bytes) const {
  std::fill_n(data_.data() - kGuardBytes, kGuardBytes, check::kPoison);
  std::fill_n(data_.data() + bytes, kGuardBytes, check::kPoison);
}

bool GuardedBuffer::GuardsIntact(int64_t bytes) const {
  const auto intact = [](const std::byte* zone) {
    return std::count(zone, zone + kGuardBytes, check::kPoison) == kGuardBytes;
  };
  return intact(data_.data() - kGuardBytes) && intact(data_.data() + bytes);
}

void GuardedBuffer::MakeReadOnly() const {
  mprotect(accessible_.data(), accessible_.size(), PROT_READ);
}

void GuardedBuffer::Unmap::operator()(void* start) const { munmap(start, bytes); }

}  // namespace tiletune::cpu
