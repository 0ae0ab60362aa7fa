// The schema, as the steps that have made it.
#include <utility>

#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "db/schema.h"
#include "ops/key.h"

namespace tiletune::db {
namespace {

constexpr const char* kFirstSchema = R"sql(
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
)sql";

// A file of schema 1 has `tiling_tables`, with one table for each layer, only if it was given one.
constexpr const char* kAddTables = R"sql(
CREATE TABLE layer_tables (
  layer BLOB NOT NULL,              -- The canonical tiletune.v1.Query, with 0 for the size that varies.
  answer BLOB NOT NULL              -- The tiletune.v1.Answer with the table.
);
CREATE INDEX layer_tables_by_layer ON layer_tables (layer);
CREATE TABLE IF NOT EXISTS tiling_tables (layer BLOB, answer BLOB);
INSERT INTO layer_tables SELECT layer, answer FROM tiling_tables;
DROP TABLE tiling_tables;
)sql";

template <typename Message>
using Rows = std::vector<std::pair<int64_t, Message>>;

// The rows of a query for a rowid and a key or an answer, of those that `target` is the new name
// of. The first kernels' targets named no extensions, as in "avx512" for "avx512+vnni". Later
// kernels are stored under such a name only by a host that has none.
template <typename Message>
absl::StatusOr<Rows<Message>> Renamed(Connection& connection, const char* query,
                                      const std::string& target) {
  const std::string old_name =
      target.substr(0, target.find('+')) + target.substr(target.rfind('/'));
  Rows<Message> rows;
  TT_RETURN_IF_ERROR(connection.Query(query, {}, [&](const Row& row) {
    Message message;
    if (message.ParseFromString(std::string(row.Bytes(1))) && message.target() == old_name &&
        (message.kernel_version().empty() || message.kernel_version().starts_with("1-"))) {
      message.set_target(target);
      rows.emplace_back(row.Integer(0), std::move(message));
    }
    return absl::OkStatus();
  }));
  return rows;
}

absl::Status NameExtensions(Connection& connection, const std::string& target) {
  TT_ASSIGN_OR_RETURN(const auto winners,
                      Renamed<v1::Answer>(connection, "SELECT id, answer FROM winners", target));
  for (const auto& [id, winner] : winners) {
    TT_RETURN_IF_ERROR(connection.Execute(
        "UPDATE OR IGNORE winners SET key = ?, answer = ? WHERE id = ?",
        {Blob{IdentityOf(KeyOf(winner))}, Blob{winner.SerializeAsString()}, id}));
  }
  TT_ASSIGN_OR_RETURN(const auto runs,
                      Renamed<v1::Query>(connection, "SELECT id, key FROM runs", target));
  for (const auto& [id, key] : runs) {
    TT_RETURN_IF_ERROR(connection.Execute("UPDATE runs SET key = ?, target = ? WHERE id = ?",
                                          {Blob{IdentityOf(key)}, target, id}));
  }
  TT_ASSIGN_OR_RETURN(const auto misses,
                      Renamed<v1::Query>(connection, "SELECT rowid, key FROM misses", target));
  for (const auto& [id, key] : misses) {
    TT_RETURN_IF_ERROR(connection.Execute("UPDATE misses SET key = ? WHERE rowid = ?",
                                          {Blob{IdentityOf(key)}, id}));
  }
  return absl::OkStatus();
}

}  // namespace

Migrations CurrentMigrations(const std::vector<std::string>& host_targets) {
  return {[](Connection& connection) { return connection.Script(kFirstSchema); },
          [host_targets](Connection& connection) {
            for (const std::string& target : host_targets) {
              if (target.starts_with("cpu/") && absl::StrContains(target, '+'))
                TT_RETURN_IF_ERROR(NameExtensions(connection, target));
            }
            return connection.Script(kAddTables);
          }};
}

}  // namespace tiletune::db
