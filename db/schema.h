#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "db/sqlite.h"

namespace tiletune::db {

// Script i takes a database from version i to version i + 1. A released script never changes.
using Migrations = std::span<const char* const>;
Migrations CurrentMigrations();

// Refuses a file that is neither empty nor ours, or is of a newer schema. It reads only the
// header, because opening a database can change it and leave files beside it.
absl::Status InspectHeader(int fd, const std::string& path, Migrations migrations);

// Brings an empty or older database to the last version, in one transaction.
absl::Status Migrate(Connection& connection, Migrations migrations);

}  // namespace tiletune::db
