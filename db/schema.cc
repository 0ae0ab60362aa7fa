#include "db/schema.h"

#include <unistd.h>

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/system.h"

namespace tiletune::db {
namespace {

constexpr int64_t kApplicationId = 0x54696C65;  // The application id is "Tile" in ASCII.

constexpr std::array kMigrations = {
    R"sql(
CREATE TABLE runs (                 -- One for each job that launched anything.
  id INTEGER PRIMARY KEY,
  key BLOB NOT NULL,                -- The canonical tiletune.v1.Query.
  problem TEXT NOT NULL,            -- This and the next three repeat the key, for people.
  target TEXT NOT NULL,
  kernel TEXT NOT NULL,
  kernel_version TEXT NOT NULL,
  kind TEXT NOT NULL,               -- 'tune' or 'measure'.
  error TEXT NOT NULL,              -- Empty if it succeeded.
  host TEXT NOT NULL,
  device TEXT NOT NULL,
  tuner_version TEXT NOT NULL,
  seed INTEGER NOT NULL,
  ended_unix_us INTEGER NOT NULL
);
CREATE INDEX runs_by_key ON runs (key);

CREATE TABLE trials (
  run_id INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  position INTEGER NOT NULL,
  stage TEXT NOT NULL,
  tiling TEXT NOT NULL,             -- A tiletune.v1.Tiling, as JSON.
  outcome TEXT NOT NULL,
  detail TEXT NOT NULL,
  time_us REAL,
  samples INTEGER NOT NULL,
  elapsed_seconds REAL NOT NULL,
  PRIMARY KEY (run_id, position)
) WITHOUT ROWID;

CREATE TABLE winners (
  id INTEGER PRIMARY KEY,
  key BLOB NOT NULL UNIQUE,
  run_id INTEGER REFERENCES runs (id) ON DELETE SET NULL,
  answer BLOB NOT NULL,             -- The tiletune.v1.Answer that lookups return.
  time_us REAL,                     -- These two repeat the answer, for people.
  default_time_us REAL
);
CREATE INDEX winners_by_run ON winners (run_id);

CREATE TABLE misses (                -- Lookups that found no winner.
  key BLOB NOT NULL,
  count INTEGER NOT NULL
);

CREATE TABLE sweeps (                -- Those that are unfinished.
  id INTEGER PRIMARY KEY,
  created_unix_us INTEGER NOT NULL,
  spent_seconds REAL NOT NULL
);
CREATE TABLE sweep_requests (        -- Apart, so that noting the time does not rewrite them.
  id INTEGER PRIMARY KEY REFERENCES sweeps (id) ON DELETE CASCADE,
  request BLOB NOT NULL
);

CREATE TABLE owner (description TEXT NOT NULL);  -- The daemon that has the file open.
)sql",
};

absl::Status RequireOurs(const std::string& path, int64_t application_id, int64_t version,
                         Migrations migrations) {
  if (application_id != kApplicationId || version < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is not a tiletune database; it was left untouched"));
  }
  if (version > std::ssize(migrations)) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, " has schema version ", version, ", newer than the ", migrations.size(),
        " that this tiletune reads; it was left untouched, and needs a later release"));
  }
  return absl::OkStatus();
}

}  // namespace

Migrations CurrentMigrations() { return kMigrations; }

absl::Status InspectHeader(int fd, const std::string& path, Migrations migrations) {
  // The header's layout is from https://www.sqlite.org/fileformat.html#the_database_header.
  constexpr int kUserVersionOffset = 60;
  constexpr int kApplicationIdOffset = 68;
  std::array<char, 100> header{};
  const ssize_t size = pread(fd, header.data(), header.size(), 0);
  if (size < 0) return ErrnoError(absl::StatusCode::kInvalidArgument, "cannot read " + path);
  if (size == 0) return absl::OkStatus();
  const auto big_endian = [&](int offset) {
    int64_t value = 0;
    for (int i = 0; i < 4; ++i) value = value << 8 | static_cast<uint8_t>(header[offset + i]);
    return value;
  };
  const bool is_sqlite = absl::StartsWith({header.data(), header.size()}, "SQLite format 3");
  return RequireOurs(path, is_sqlite ? big_endian(kApplicationIdOffset) : 0,
                     big_endian(kUserVersionOffset), migrations);
}

absl::Status Migrate(Connection& connection, Migrations migrations) {
  // The version is checked again through SQLite, because a write-ahead log can hold a newer schema
  // version than the file's header shows. One statement reads it all, as another process may be
  // creating the schema just now.
  int64_t version = 0;
  const auto read_version = [&] {
    return connection.Query(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id",
        {}, [&](const Row& row) {
          version = row.Integer(0);
          const bool is_empty = version == 0 && row.Integer(1) == 0 && row.Integer(2) == 0;
          return is_empty ? absl::OkStatus()
                          : RequireOurs(connection.path(), row.Integer(1), version, migrations);
        });
  };
  TT_RETURN_IF_ERROR(read_version());
  if (version == std::ssize(migrations)) return absl::OkStatus();

  return connection.Transaction([&] {
    TT_RETURN_IF_ERROR(read_version());
    for (const char* script : migrations.subspan(version))
      TT_RETURN_IF_ERROR(connection.Script(script));
    return connection.Script(absl::StrCat("PRAGMA application_id = ", kApplicationId,
                                          "; PRAGMA user_version = ", migrations.size()));
  });
}

}  // namespace tiletune::db
