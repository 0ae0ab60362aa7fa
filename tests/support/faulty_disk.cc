// A library to preload into the daemon. The disk is full while the file $TILETUNE_TEST_FAULTS.full
// exists, and is NFS while $TILETUNE_TEST_FAULTS.nfs does.
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

namespace {

bool Has(const char* fault) {
  const char* stem = std::getenv("TILETUNE_TEST_FAULTS");
  return stem != nullptr && access((std::string(stem) + fault).c_str(), F_OK) == 0;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t pwrite64(int fd, const void* data, size_t size, off64_t offset) {
  if (!Has(".full")) return syscall(SYS_pwrite64, fd, data, size, offset);
  errno = ENOSPC;
  return -1;
}

extern "C" ssize_t pwrite(int fd, const void* data, size_t size, off_t offset) {
  return pwrite64(fd, data, size, offset);
}

extern "C" int fstatfs(int fd, struct statfs* info) noexcept {
  const auto result = static_cast<int>(syscall(SYS_fstatfs, fd, info));
  if (Has(".nfs")) info->f_type = 0x6969;  // NFS_SUPER_MAGIC.
  return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
