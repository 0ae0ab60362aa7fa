#include "db/sqlite.h"

#include <sqlite3.h>

#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"

namespace tiletune::db {
namespace {

// A connection waits this long for SQLite's lock, to outlast another process that is loading a
// million records.
constexpr int kBusyTimeoutMs = 30000;

struct Binder {
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(std::optional<double> value) const {
    return value ? sqlite3_bind_double(statement, index, *value)
                 : sqlite3_bind_null(statement, index);
  }
  int operator()(const std::string& text) const {
    return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(const Blob& blob) const {
    return sqlite3_bind_blob64(statement, index, blob.bytes.data(), blob.bytes.size(),
                               SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int index;
};

}  // namespace

int64_t Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::optional<double> Row::Real(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_NULL) return std::nullopt;
  return sqlite3_column_double(statement_, column);
}

absl::string_view Row::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::StatusOr<Connection> Connection::Open(const std::string& path, Mode mode) {
  // The path is passed as an escaped URI, so that a name such as ":memory:" or "a?b" means an
  // ordinary file.
  const std::string uri =
      absl::StrCat(path.starts_with('/') ? "file://" : "file:./",
                   absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}}),
                   mode == Mode::kFrozen ? "?immutable=1" : "");
  const bool writes = mode == Mode::kReadWrite || mode == Mode::kMemory;
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(
      mode == Mode::kMemory ? ":memory:" : uri.c_str(), &handle,
      SQLITE_OPEN_URI | (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY), nullptr);
  Connection connection;
  connection.path_ = path;
  connection.handle_.reset(handle);
  TT_RETURN_IF_ERROR(connection.ToStatus(code));
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  return connection;
}

absl::StatusOr<Connection> Connection::CopyToMemory() {
  TT_ASSIGN_OR_RETURN(Connection copy, Open(path_, Mode::kMemory));
  sqlite3_backup* backup = sqlite3_backup_init(copy.handle_.get(), "main", handle_.get(), "main");
  if (backup == nullptr) return copy.ToStatus(SQLITE_ERROR);
  const int copied = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  TT_RETURN_IF_ERROR(copy.ToStatus(copied));
  return copy;
}

absl::Status Connection::Script(const std::string& sql) {
  return ToStatus(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Connection::Execute(const char* sql, const std::vector<Value>& parameters) {
  return Query(sql, parameters, [](const Row& /*row*/) { return absl::OkStatus(); });
}

absl::Status Connection::Query(const char* sql, const std::vector<Value>& parameters,
                               absl::FunctionRef<absl::Status(const Row&)> visit) {
  sqlite3_stmt* statement = nullptr;
  TT_RETURN_IF_ERROR(ToStatus(sqlite3_prepare_v2(handle_.get(), sql, -1, &statement, nullptr)));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int index = 0;
  for (const Value& parameter : parameters) {
    TT_RETURN_IF_ERROR(
        ToStatus(std::visit(Binder{.statement = statement, .index = ++index}, parameter)));
  }
  while (true) {
    const int code = sqlite3_step(statement);
    if (code != SQLITE_ROW) return ToStatus(code);
    TT_RETURN_IF_ERROR(visit(Row(statement)));
  }
}

absl::StatusOr<int64_t> Connection::QueryInteger(const char* sql,
                                                 const std::vector<Value>& parameters) {
  int64_t result = 0;
  TT_RETURN_IF_ERROR(Query(sql, parameters, [&](const Row& row) {
    result = row.Integer(0);
    return absl::OkStatus();
  }));
  return result;
}

absl::Status Connection::Transaction(absl::FunctionRef<absl::Status()> body) {
  TT_RETURN_IF_ERROR(Script("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Script("COMMIT");
  // ROLLBACK may fail harmlessly, because after some errors SQLite has already rolled back.
  if (!status.ok()) Script("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Connection::ExecuteWhile(const char* sql, const std::vector<Value>& parameters,
                                      absl::FunctionRef<absl::Status()> still_wanted) {
  // SQLite asks `still_wanted` once in this many steps, which take well under a millisecond.
  constexpr int kStepsBetweenLooks = 1000;
  const auto gives_up = [](void* ask) {
    return (*static_cast<decltype(&still_wanted)>(ask))().ok() ? 0 : 1;
  };
  sqlite3_progress_handler(handle_.get(), kStepsBetweenLooks, gives_up, &still_wanted);
  absl::Status status = Execute(sql, parameters);
  sqlite3_progress_handler(handle_.get(), 0, nullptr, nullptr);
  if (!status.ok()) TT_RETURN_IF_ERROR(still_wanted());
  return status;
}

void Connection::SetCheckpointOnClose(bool enabled) {
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, enabled ? 0 : 1, nullptr);
}

absl::Status Connection::ToStatus(int code) const {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  const int cause = code == SQLITE_IOERR ? sqlite3_system_errno(handle_.get()) : 0;
  return {damaged ? absl::StatusCode::kDataLoss : absl::StatusCode::kInternal,
          absl::StrCat("database ", path_, ": ", sqlite3_errmsg(handle_.get()),
                       cause == 0 ? "" : ": " + std::generic_category().message(cause))};
}

void Connection::Close::operator()(sqlite3* handle) const { sqlite3_close(handle); }

}  // namespace tiletune::db
