#include "server/jobs/device_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "base/system.h"

namespace tiletune {

absl::StatusOr<UniqueFd> LockDevice(const std::filesystem::path& lock_dir,
                                    const std::string& device_id,
                                    absl::FunctionRef<bool()> cancelled) {
  // Daemons of all users share the lock file, and read access is enough to lock a file. In a sticky
  // folder, Linux refuses O_CREAT on another user's file, so creating and opening are separate
  // steps.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  constexpr mode_t kReadableByAll = 0444;
  const std::string path = lock_dir / ("tiletune-" + device_id + ".lock");
  UniqueFd fd(open(path.c_str(), kFlags | O_CREAT | O_EXCL, kReadableByAll));
  if (fd.valid()) {
    fchmod(fd.get(), kReadableByAll);
  } else if (errno == EEXIST) {
    fd = UniqueFd(open(path.c_str(), kFlags));
  }
  while (!fd.valid() || flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (!fd.valid() || errno != EWOULDBLOCK) {
      return ErrnoError(absl::StatusCode::kUnavailable,
                        "cannot lock " + path + " (see --lock-dir)");
    }
    if (cancelled()) return absl::CancelledError("the job was cancelled");
    // The lock is polled, because a blocking flock could not notice that the job was cancelled.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return fd;
}

}  // namespace tiletune
