#include "db/schema.h"

#include <span>

#include "absl/strings/str_cat.h"
#include "api/database_header.h"
#include "base/status_macros.h"

namespace tiletune::db {
namespace {

absl::Status RequireOurs(const std::string& path, int64_t application_id, int64_t version,
                         int64_t latest) {
  if ((application_id != kDatabaseId && application_id != kBackupId) || version < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not a tiletune database; it was left untouched"));
  }
  if (version > latest) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, " has schema version ", version, ", newer than the ", latest,
        " that this tiletune reads; it was left untouched, and needs a later release"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InspectHeader(int fd, const std::string& path) {
  const DatabaseHeader header = DatabaseHeader::Read(fd);
  return header.is_empty ? absl::OkStatus()
                         : RequireOurs(path, header.application_id, header.version, kSchemaVersion);
}

// A write-ahead log can hold a newer schema version than the file's header shows. One statement
// reads it all, as another process may be creating the schema just now.
absl::StatusOr<int64_t> SchemaVersionOf(Connection& connection, int64_t latest) {
  int64_t version = 0;
  TT_RETURN_IF_ERROR(connection.Query(
      "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
      " FROM pragma_user_version, pragma_application_id",
      {}, [&](const Row& row) {
        version = row.Integer(0);
        const bool is_empty = version == 0 && row.Integer(1) == 0 && row.Integer(2) == 0;
        return is_empty ? absl::OkStatus()
                        : RequireOurs(connection.path(), row.Integer(1), version, latest);
      }));
  return version;
}

absl::Status Migrate(Connection& connection, const Migrations& migrations) {
  const int64_t latest = std::ssize(migrations);
  TT_ASSIGN_OR_RETURN(int64_t version, SchemaVersionOf(connection, latest));
  if (version == latest) return absl::OkStatus();
  return connection.Transaction([&] {
    TT_ASSIGN_OR_RETURN(version, SchemaVersionOf(connection, latest));
    for (const auto& migrate : std::span(migrations).subspan(version))
      TT_RETURN_IF_ERROR(migrate(connection));
    return connection.Script(
        absl::StrCat("PRAGMA application_id = ", kDatabaseId, "; PRAGMA user_version = ", latest));
  });
}

}  // namespace tiletune::db
