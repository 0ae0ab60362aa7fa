#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "db/sqlite.h"

namespace tiletune::db {

// SQL scripts, of which script i takes a database from schema version i to version i + 1. A
// released script never changes.
using Migrations = std::span<const char* const>;
Migrations CurrentMigrations();

// Refuses a file that is neither empty nor a tiletune database, or that has a newer schema. Only
// the file's header is read, because opening a database with SQLite can change the file and leave
// other files in its folder.
absl::Status InspectHeader(int fd, const std::string& path, Migrations migrations);

// Brings an empty or older database to the latest schema version, in one transaction.
absl::Status Migrate(Connection& connection, Migrations migrations);

}  // namespace tiletune::db
