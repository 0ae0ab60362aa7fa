#include "db/store.h"

#include <unistd.h>

#include <filesystem>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "api/database_header.h"
#include "api/database_lock.h"
#include "base/status_macros.h"
#include "db/database_file.h"
#include "db/schema.h"

namespace tiletune::db {
namespace {

constexpr absl::string_view kWriteErrorPayload = "tiletune/write-error";

// Whether SQLite could write the file, which needs the folder too, for the journal.
bool CanWrite(const std::string& path) {
  std::error_code missing;
  const std::filesystem::path file = std::filesystem::canonical(path, missing);
  return missing ||
         (access(file.c_str(), W_OK) == 0 && access(file.parent_path().c_str(), W_OK) == 0);
}

absl::Status RequireIntact(Connection& connection) {
  absl::Status status = connection.Query("PRAGMA quick_check(1)", {}, [](const Row& row) {
    return row.Bytes(0) == "ok" ? absl::OkStatus() : absl::DataLossError("");
  });
  if (!absl::IsDataLoss(status)) return status;
  return absl::DataLossError(absl::StrCat(
      "the database ", connection.path(),
      " is damaged, and was left untouched; restore a backup, or import a bundle into a new file"));
}

}  // namespace

bool IsWriteError(const absl::Status& status) {
  return status.GetPayload(kWriteErrorPayload).has_value();
}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::string& path, StoreOptions options) {
  const Migrations migrations = CurrentMigrations(options.host_targets);
  using Mode = Connection::Mode;
  if (std::error_code error; options.shared && !std::filesystem::exists(path, error) && !error) {
    options.read_only = true;
    TT_ASSIGN_OR_RETURN(Connection empty, Connection::Open(path, Mode::kMemory));
    TT_RETURN_IF_ERROR(Migrate(empty, migrations));
    return std::unique_ptr<Store>(new Store(UniqueFd(), std::move(empty), options));
  }
  if (options.shared && !CanWrite(path)) options.read_only = true;
  TT_ASSIGN_OR_RETURN(UniqueFd lock, OpenDatabaseFile(path, !options.read_only));
  // A shared reader leaves all to SQLite's own locks. One that cannot write takes a read-only
  // daemon's lock if it can, since it can then read the file without making any beside it.
  const absl::Status locked =
      options.shared && !options.read_only
          ? absl::OkStatus()
          : LockDatabaseFile(lock.get(), path, options.read_only, options.tenure);
  if (!options.shared) TT_RETURN_IF_ERROR(locked);
  // A write-ahead log or journal that a killed owner left next to the file is part of the database.
  std::error_code ignored;
  const std::string real = std::filesystem::weakly_canonical(path, ignored);
  const bool self_contained = !std::filesystem::exists(real + "-wal", ignored) &&
                              !std::filesystem::exists(real + "-journal", ignored);
  TT_ASSIGN_OR_RETURN(Connection connection,
                      Connection::Open(path, !options.read_only              ? Mode::kReadWrite
                                             : self_contained && locked.ok() ? Mode::kFrozen
                                                                             : Mode::kReadOnly));
  connection.SetCheckpointOnClose(self_contained);
  TT_RETURN_IF_ERROR(RequireIntact(connection));
  // An older file that cannot be written, or that an older daemon is using, is migrated in memory.
  TT_ASSIGN_OR_RETURN(const int64_t version, SchemaVersionOf(connection));
  if (version < kSchemaVersion &&
      (options.read_only || (options.shared && DatabaseLockOn(lock.get()) != F_UNLCK))) {
    options.read_only = true;
    TT_ASSIGN_OR_RETURN(connection, connection.CopyToMemory());
  }
  TT_RETURN_IF_ERROR(Migrate(connection, migrations));
  TT_RETURN_IF_ERROR(connection.Script("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"));
  return std::unique_ptr<Store>(new Store(std::move(lock), std::move(connection), options));
}

Store::Store(UniqueFd lock, Connection connection, StoreOptions options)
    : lock_(std::move(lock)),
      path_(connection.path()),
      options_(std::move(options)),
      network_file_system_(NetworkFileSystemOf(lock_.get())),
      connection_(std::move(connection)),
      watch_(lock_.get(), path_) {}

Store::~Store() {
  // Leaving write-ahead mode makes the database one plain file. If another program has the database
  // open, the write-ahead log stays, and no data is at risk.
  if (!owned_ || !RequireSameFile().ok()) return;
  if (!options_.shared)
    connection_.Script("PRAGMA busy_timeout = 500; DELETE FROM owner").IgnoreError();
  // Of a file's shared readers, the last to leave does this if the owner could not.
  if (DatabaseLockOn(lock_.get()) == F_UNLCK)
    connection_.Script("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE").IgnoreError();
}

absl::Status Store::Claim(const std::string& description) {
  if (options_.read_only) return absl::OkStatus();
  {
    const MutexLock lock(mutex_);
    owned_ = true;
    connection_.SetCheckpointOnClose(true);
    // A checkpoint writes to the file, which its owner would take for an overwrite.
    if (options_.shared) return connection_.Script("PRAGMA wal_autocheckpoint = 0");
    TT_ASSIGN_OR_RETURN(most_trials_held_, CountTrials());
    watch_.Note();
  }
  return Write([&](Connection& connection) {
    TT_ASSIGN_OR_RETURN(const int64_t id, connection.QueryInteger("PRAGMA application_id"));
    TT_RETURN_IF_ERROR(connection.Script(absl::StrCat(
        "DELETE FROM owner;",
        id == kBackupId ? absl::StrCat("PRAGMA application_id = ", kDatabaseId) : "")));
    return connection.Execute("INSERT INTO owner VALUES (?)", {description});
  });
}

absl::Status Store::RequireWritable() const {
  if (!options_.read_only && !options_.shared) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the database ", path_, " is served read-only, so nothing can be tuned or changed"));
}

absl::Status Store::Write(absl::FunctionRef<absl::Status(Connection&)> body) {
  TT_RETURN_IF_ERROR(RequireWritable());
  const MutexLock lock(mutex_);
  absl::Status status = RequireSameFile();
  if (status.ok() && owned_ && !journal_chosen_) {
    // With a write-ahead log, a program that reads the file cannot hold up a commit. But the log's
    // index is shared memory, which hosts cannot share, so a network file system gets a rollback
    // journal.
    journal_chosen_ = connection_
                          .Script(network_file_system_.empty() ? "PRAGMA journal_mode = WAL"
                                                               : "PRAGMA journal_mode = DELETE")
                          .ok();
  }
  if (status.ok()) {
    status = connection_.Transaction([&] {
      mutex_.AssertHeld();
      return body(connection_);
    });
    watch_.Note();
    status.Update(RequireSameFile());
  }
  if (!status.ok()) healthy_ = false;
  status.SetPayload(kWriteErrorPayload, absl::Cord());
  return status;
}

absl::Status Store::RequireSameFile() {
  const FileWatch::Change change =
      file_is_lost_ || options_.shared ? FileWatch::Change::kNone : watch_.Look();
  if (change != FileWatch::Change::kNone) {
    file_is_lost_ = true;
    healthy_ = false;
    // A file that was only moved gets all that it is owed. Another database's pages must get none
    // of it.
    if (change == FileWatch::Change::kMoved)
      connection_.Script("PRAGMA wal_checkpoint(FULL)").IgnoreError();
    connection_.SetCheckpointOnClose(false);
    watch_.RemoveLog();
  }
  if (!file_is_lost_) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("the database ", path_,
                   " was removed or replaced while in use, so nothing more can be stored; "
                   "export the records that are being served, and then restart the daemon"));
}

void Store::CheckFile() {
  // A long write or backup must not hold up the monitor, and a write checks the file by itself.
  if (options_.read_only || !mutex_.TryLock()) return;
  RequireSameFile().IgnoreError();
  mutex_.Unlock();
}

bool Store::IsAwaited() const {
  return OthersLockOn(lock_.get(), kWaitingLockOffset).l_type != F_UNLCK;
}

uint32_t Store::mode() const {
  struct stat info = {};
  fstat(lock_.get(), &info);
  return info.st_mode & ACCESSPERMS;
}

absl::Status Store::Damaged(absl::string_view what) const {
  return absl::DataLossError(absl::StrCat("database ", path_, ": ", what, " is damaged"));
}

void Store::TryWriting() {
  // The test write is 256 KiB, as large as a job's trials, because a few bytes may still fit on a
  // full disk. Row 1000 keeps the test write apart from the owner's description.
  const absl::Status grown = Write([&](Connection& connection) {
    return connection.Script(
        "INSERT INTO owner (rowid, description) VALUES (1000, zeroblob(262144)) ON CONFLICT DO "
        "UPDATE SET description = randomblob(262144)");
  });
  if (!grown.ok()) return;
  const absl::Status shrunk = Write([&](Connection& connection) {
    return connection.Script("DELETE FROM owner WHERE rowid = 1000");
  });
  if (shrunk.ok()) healthy_ = true;
}

absl::Status Store::CopyTo(const std::string& path,
                           absl::FunctionRef<absl::Status()> still_wanted) {
  {
    const MutexLock lock(mutex_);
    TT_RETURN_IF_ERROR(connection_.ExecuteWhile("VACUUM INTO ?", {path}, still_wanted));
  }
  TT_ASSIGN_OR_RETURN(Connection copy, Connection::Open(path, Connection::Mode::kReadWrite));
  return copy.Script(absl::StrCat(
      "DELETE FROM owner; PRAGMA journal_mode = DELETE; PRAGMA application_id = ", kBackupId));
}

}  // namespace tiletune::db
