// The database as a file: who has it, and where it lies.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace tiletune::db {

// Creates the file unless `read_only`, refuses one that is not ours, and locks it for as long as
// the descriptor is open: for one writer, or any number of readers.
absl::StatusOr<UniqueFd> OpenAndLock(const std::string& path, bool read_only);

// The name of the file system, if other hosts may share it; otherwise empty.
std::string NetworkFileSystemOf(int fd);

}  // namespace tiletune::db
