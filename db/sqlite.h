// RAII and absl::Status over the SQLite C API.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tiletune::db {

struct Blob {
  std::string bytes;
};

// A parameter of an SQL statement. An empty optional stands for NULL.
using Value = std::variant<int64_t, std::optional<double>, std::string, Blob>;

// The current row of a query's result. A view from Bytes is valid until the query moves to the next
// row.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const;
  std::optional<double> Real(int column) const;
  absl::string_view Bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// A connection to one SQLite file. A connection is not thread-safe, and its errors name the file.
class Connection {
 public:
  // With kFrozen the caller promises that nobody writes the file, so SQLite takes no lock and
  // creates no other file in the folder.
  // With kMemory the database starts empty, and no file is touched.
  enum class Mode { kFrozen, kReadOnly, kReadWrite, kMemory };

  // Opens a database file that already exists.
  static absl::StatusOr<Connection> Open(const std::string& path, Mode mode);

  // A copy of the whole database in memory, under the same name.
  absl::StatusOr<Connection> CopyToMemory();

  // Runs any number of SQL statements that have no parameters.
  absl::Status Script(const std::string& sql);

  absl::Status Execute(const char* sql, const std::vector<Value>& parameters);
  // Execute, for a long statement that stops with the error of `still_wanted` once that fails.
  absl::Status ExecuteWhile(const char* sql, const std::vector<Value>& parameters,
                            absl::FunctionRef<absl::Status()> still_wanted);

  absl::Status Query(const char* sql, const std::vector<Value>& parameters,
                     absl::FunctionRef<absl::Status(const Row&)> visit);

  // Returns the first column of the query's last row, or 0 if the query gives no row.
  absl::StatusOr<int64_t> QueryInteger(const char* sql, const std::vector<Value>& parameters = {});

  // Runs `body` in a transaction, which is committed if `body` succeeds and rolled back otherwise.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

  // Sets whether closing the connection folds the write-ahead log into the database file, as SQLite
  // does by default.
  void SetCheckpointOnClose(bool enabled);

  const std::string& path() const { return path_; }

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
  };

  absl::Status ToStatus(int code) const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> handle_;
};

}  // namespace tiletune::db
