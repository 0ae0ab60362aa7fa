// Operations on the database as a file: locking, and finding out which file system holds the file.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace tiletune::db {

// For how long a daemon means to hold its database.
enum class Tenure : uint8_t {
  kLasting,
  kPrivate,  // Until the program that started it is done.
  // Likewise, and it waits for the file while another private daemon holds it.
  kWaits,
};

// Opens the database file, and creates a missing one if `writable`. Refuses a file that is not a
// tiletune database.
absl::StatusOr<UniqueFd> OpenDatabaseFile(const std::string& path, bool writable);

// Locks the file for one writer, or for any number of read-only daemons, for as long as `fd` is
// open.
absl::Status LockDatabaseFile(int fd, const std::string& path, bool read_only, Tenure tenure);

// The name of the file system that holds `fd`, if other hosts may share that file system. The name
// is empty for a local file system.
std::string NetworkFileSystemOf(int fd);

}  // namespace tiletune::db
