#include "server/jobs/device_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "base/system.h"

namespace tiletune {
namespace {

// Daemons of all users share a lock file, and read access is enough to lock a file. In a sticky
// folder, Linux refuses O_CREAT on another user's file, so creating and opening are separate steps.
UniqueFd OpenShared(const std::string& path) {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  constexpr mode_t kReadableByAll = 0444;
  UniqueFd fd(open(path.c_str(), kFlags | O_CREAT | O_EXCL, kReadableByAll));
  if (!fd.valid()) return errno == EEXIST ? UniqueFd(open(path.c_str(), kFlags)) : UniqueFd();
  fchmod(fd.get(), kReadableByAll);
  return fd;
}

}  // namespace

absl::StatusOr<UniqueFd> DeviceLock::Acquire(absl::FunctionRef<bool()> cancelled,
                                             bool is_requested) const {
  const UniqueFd wanted = is_requested ? OpenShared(stem_ + ".wanted") : UniqueFd();
  const std::string path = stem_ + ".lock";
  UniqueFd fd = OpenShared(path);
  while (!fd.valid() || flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (!fd.valid() || errno != EWOULDBLOCK) {
      return ErrnoError(absl::StatusCode::kUnavailable,
                        "cannot lock " + path + " (see --lock-dir)");
    }
    if (cancelled()) return absl::CancelledError("the job was cancelled");
    if (wanted.valid()) flock(wanted.get(), LOCK_SH | LOCK_NB);
    // The lock is polled, because a blocking flock could not notice that the job was cancelled.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return fd;
}

bool DeviceLock::IsWanted() const {
  const UniqueFd wanted = OpenShared(stem_ + ".wanted");
  return wanted.valid() && flock(wanted.get(), LOCK_EX | LOCK_NB) != 0;
}

}  // namespace tiletune
