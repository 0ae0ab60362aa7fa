// Operations on the database as a file: locking, and finding out which file system holds the file.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace tiletune::db {

// Opens the database file, and creates a missing one unless `read_only`. Refuses a file that is not
// a tiletune database. The file stays locked, for one writer or any number of readers, as long as
// the returned descriptor is open.
absl::StatusOr<UniqueFd> OpenAndLock(const std::string& path, bool read_only);

// The name of the file system that holds `fd`, if other hosts may share that file system. The name
// is empty for a local file system.
std::string NetworkFileSystemOf(int fd);

}  // namespace tiletune::db
