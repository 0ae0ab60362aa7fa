// The lock by which a daemon owns a database file, and by which the CLI sees that a file is in use.
#pragma once

#include <fcntl.h>

#include <cstdint>

namespace tiletune {

// The lock covers one byte far beyond the bytes that SQLite locks. Linux releases it however the
// process ends, and it holds under any name for the file.
inline struct flock DatabaseLock(int type) {
  return {.l_type = static_cast<int16_t>(type),
          .l_whence = SEEK_SET,
          .l_start = off_t{1} << 48,
          .l_len = 1};
}

// The lock that others hold on a file: F_WRLCK for a daemon that writes it, F_RDLCK for daemons
// that serve it read-only, and otherwise F_UNLCK.
inline int DatabaseLockOn(int fd) {
  struct flock lock = DatabaseLock(F_WRLCK);
  return fcntl(fd, F_OFD_GETLK, &lock) == 0 ? lock.l_type : F_UNLCK;
}

}  // namespace tiletune
