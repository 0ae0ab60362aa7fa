#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "db/sqlite.h"

namespace tiletune::db {

constexpr int64_t kSchemaVersion = 2;

// Migration i takes a database from schema version i to version i + 1. A released one never
// changes.
using Migrations = std::vector<std::function<absl::Status(Connection&)>>;

// `host_targets` are the targets of this host's devices.
Migrations CurrentMigrations(const std::vector<std::string>& host_targets);

// Refuses a file that is neither empty nor a tiletune database, or that has a newer schema.
absl::Status InspectHeader(int fd, const std::string& path);

// The schema version of an open database, which is 0 if it is empty. Fails as InspectHeader does.
absl::StatusOr<int64_t> SchemaVersionOf(Connection& connection, int64_t latest = kSchemaVersion);

// Brings an empty or older database to the latest schema version, in one transaction.
absl::Status Migrate(Connection& connection, const Migrations& migrations);

}  // namespace tiletune::db
