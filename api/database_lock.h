// The locks by which a daemon owns a database file, and by which others see that it is in use.
#pragma once

#include <fcntl.h>

#include <cstdint>

namespace tiletune {

// The locks cover bytes far beyond those that SQLite locks. Linux releases them however the process
// ends, and they hold under any name for the file.
constexpr off_t kOwnerLockOffset = off_t{1} << 48;
// Those who wait for the file hold a shared lock here, so that an idle owner can make way.
constexpr off_t kWaitingLockOffset = kOwnerLockOffset + 8;

inline struct flock ByteLock(int type, off_t offset, off_t bytes = 1) {
  return {.l_type = static_cast<int16_t>(type),
          .l_whence = SEEK_SET,
          .l_start = offset,
          .l_len = bytes};
}

// The lock that others hold on a byte of a file. Its type is F_UNLCK if they hold none.
inline struct flock OthersLockOn(int fd, off_t offset) {
  struct flock lock = ByteLock(F_WRLCK, offset);
  return fcntl(fd, F_OFD_GETLK, &lock) == 0 ? lock : ByteLock(F_UNLCK, offset);
}

// F_WRLCK if another daemon writes the file, F_RDLCK if others serve it read-only, and otherwise
// F_UNLCK.
inline int DatabaseLockOn(int fd) { return OthersLockOn(fd, kOwnerLockOffset).l_type; }

}  // namespace tiletune
