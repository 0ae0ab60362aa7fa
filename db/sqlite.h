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

// A parameter of a statement. An empty optional is NULL.
using Value = std::variant<int64_t, std::optional<double>, std::string, Blob>;

// The current row of a result. Views last until the next row.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const;
  std::optional<double> Real(int column) const;
  absl::string_view Bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// Not thread-safe. Errors name the file.
class Connection {
 public:
  // kFrozen promises that nobody writes the file, and so needs no lock and no file beside it.
  enum class Mode { kFrozen, kReadOnly, kReadWrite };

  // The file must exist.
  static absl::StatusOr<Connection> Open(const std::string& path, Mode mode);

  // Runs any number of statements that have no parameters.
  absl::Status Script(const std::string& sql);

  absl::Status Execute(const char* sql, const std::vector<Value>& parameters);
  absl::Status Query(const char* sql, const std::vector<Value>& parameters,
                     absl::FunctionRef<absl::Status(const Row&)> visit);

  // The first column of the last row, or 0 if there is none.
  absl::StatusOr<int64_t> QueryInteger(const char* sql, const std::vector<Value>& parameters = {});

  // Commits if `body` succeeds, and otherwise leaves no trace.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

  // Whether closing folds a write-ahead log into the file, as it does by default.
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
