#include "db/database_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/database_lock.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "db/schema.h"

namespace tiletune::db {
namespace {

std::string ReadOwner(const std::string& path) {
  // The owner's description may be missing, because a read-only or starting daemon has stored none.
  std::string owner = "another tiletuned";
  if (auto connection = Connection::Open(path, Connection::Mode::kReadOnly); connection.ok()) {
    connection
        ->Query("SELECT description FROM owner LIMIT 1", {},
                [&](const Row& row) {
                  owner = std::string(row.Bytes(0));
                  return absl::OkStatus();
                })
        .IgnoreError();
  }
  return owner;
}

}  // namespace

absl::StatusOr<UniqueFd> OpenDatabaseFile(const std::string& path, bool writable) {
  UniqueFd fd(
      open(path.c_str(), (writable ? O_RDWR | O_CREAT : O_RDONLY) | O_NONBLOCK | O_CLOEXEC, 0666));
  struct stat info = {};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) {
    // A program that would also tune goes on serving from a file that it may not write.
    const bool is_denied = writable && (errno == EACCES || errno == EPERM || errno == EROFS);
    return ErrnoError(
        is_denied ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kInvalidArgument,
        "cannot open the database " + path);
  }
  if (!S_ISREG(info.st_mode)) return absl::InvalidArgumentError(path + " is not a regular file");
  TT_RETURN_IF_ERROR(InspectHeader(fd.get(), path));
  return fd;
}

absl::Status LockDatabaseFile(int fd, const std::string& path, bool read_only, Tenure tenure) {
  // A reading command on a file that it cannot write holds a reader's lock, but only briefly.
  constexpr double kReaderPatienceSeconds = 5;
  // A private daemon's lock is two bytes long, which tells others that it will not be held for
  // good.
  const off_t bytes = tenure == Tenure::kLasting ? 1 : 2;
  struct flock lock = ByteLock(read_only ? F_RDLCK : F_WRLCK, kOwnerLockOffset, bytes);
  const bool waits = tenure == Tenure::kWaits && !read_only;
  const auto announce = [&](int type) {
    struct flock waiting = ByteLock(type, kWaitingLockOffset);
    if (waits) fcntl(fd, F_OFD_SETLK, &waiting);
  };
  announce(F_RDLCK);
  double deadline = MonotonicSeconds() + kReaderPatienceSeconds;
  while (fcntl(fd, F_OFD_SETLK, &lock) != 0) {
    if (errno != EAGAIN && errno != EACCES) {
      return ErrnoError(absl::StatusCode::kInternal, "cannot lock the database " + path);
    }
    const struct flock held = OthersLockOn(fd, kOwnerLockOffset);
    if (waits && held.l_type == F_WRLCK && held.l_len > 1) {
      deadline = MonotonicSeconds() + kReaderPatienceSeconds;
    } else if (held.l_type == F_WRLCK || MonotonicSeconds() > deadline) {
      return absl::FailedPreconditionError(absl::StrCat(path, " is in use by ", ReadOwner(path)));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  announce(F_UNLCK);
  return absl::OkStatus();
}

std::string NetworkFileSystemOf(int fd) {
  struct statfs info = {};
  if (fstatfs(fd, &info) != 0) return "";
  const auto type = static_cast<uint32_t>(info.f_type);
  // Each magic number is the f_type that statfs reports for the file system.
  for (const auto& [magic, name] : {std::pair(0x6969U, "NFS"),
                                    {0xFF534D42U, "CIFS"},
                                    {0xFE534D42U, "SMB"},
                                    {0x0BD00BD0U, "Lustre"},
                                    {0x47504653U, "GPFS"},
                                    {0x00C36400U, "CephFS"},
                                    {0x19830326U, "BeeGFS"},
                                    {0x01021997U, "9P"},
                                    {0x5346414FU, "AFS"},
                                    {0x7461636FU, "OCFS2"},
                                    {0x01161970U, "GFS2"},
                                    {0x65735546U, "FUSE"}}) {
    if (type == magic) return name;
  }
  return "";
}

}  // namespace tiletune::db
