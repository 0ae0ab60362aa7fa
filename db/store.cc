#include "db/store.h"

#include <unistd.h>

#include <filesystem>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "api/database_lock.h"
#include "api/json.h"
#include "base/status_macros.h"
#include "db/database_file.h"
#include "db/schema.h"
#include "google/protobuf/util/time_util.h"
#include "ops/key.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune::db {
namespace {

using google::protobuf::util::TimeUtil;

std::optional<double> OrNull(bool present, double value) {
  return present ? std::optional(value) : std::nullopt;
}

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

absl::StatusOr<int64_t> CountTrials(Connection& connection) {
  return connection.QueryInteger("SELECT count(*) FROM trials");
}

absl::StatusOr<int64_t> InsertRun(Connection& connection, const Run& run) {
  const v1::Provenance& origin = run.provenance;
  TT_RETURN_IF_ERROR(connection.Execute(
      "INSERT INTO runs (key, problem, target, kernel, kernel_version, kind, error, host, device,"
      " tuner_version, seed, ended_unix_us) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {Blob{IdentityOf(run.key)}, Describe(run.key), run.key.target(), run.key.kernel(),
       run.key.kernel_version(), Word(run.kind), run.error, origin.host(), origin.device(),
       origin.tuner_version(), int64_t{origin.seed()},
       TimeUtil::TimestampToMicroseconds(origin.time())}));
  return connection.QueryInteger("SELECT last_insert_rowid()");
}

absl::Status InsertTrial(Connection& connection, int64_t run_id, int64_t position,
                         const v1::Trial& trial) {
  return connection.Execute(
      "INSERT INTO trials (run_id, position, stage, tiling, outcome, detail, time_us, samples,"
      " elapsed_seconds) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {run_id, position, Word(trial.stage()), ToJson(trial.tiling()), Word(trial.outcome()),
       trial.detail(), OrNull(trial.has_time_us(), trial.time_us()), int64_t{trial.samples()},
       std::optional(trial.elapsed_seconds())});
}

// Stores a winner. A `run_id` of 0 means that the winner was measured elsewhere and imported.
absl::Status PutWinner(Connection& connection, int64_t run_id, const v1::Answer& winner) {
  return connection.Execute(
      "INSERT INTO winners (key, run_id, answer, time_us, default_time_us)"
      " VALUES (?1, nullif(?2, 0), ?3, ?4, ?5) ON CONFLICT (key)"
      " DO UPDATE SET run_id = nullif(?2, 0), answer = ?3, time_us = ?4, default_time_us = ?5",
      {Blob{IdentityOf(KeyOf(winner))}, run_id, Blob{winner.SerializeAsString()},
       OrNull(winner.has_time_us(), winner.time_us()),
       OrNull(winner.has_default_time_us(), winner.default_time_us())});
}

}  // namespace

bool IsWriteError(const absl::Status& status) {
  return status.GetPayload(kWriteErrorPayload).has_value();
}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::string& path, StoreOptions options) {
  if (options.shared && !CanWrite(path)) options.read_only = true;
  TT_ASSIGN_OR_RETURN(UniqueFd lock, OpenDatabaseFile(path, !options.read_only));
  // A shared reader leaves all to SQLite's own locks. One that cannot write takes a read-only
  // daemon's lock if it can, since it can then read the file without making any beside it.
  const absl::Status locked = options.shared && !options.read_only
                                  ? absl::OkStatus()
                                  : LockDatabaseFile(lock.get(), path, options.read_only);
  if (!options.shared) TT_RETURN_IF_ERROR(locked);
  // A write-ahead log or journal that a killed owner left next to the file is part of the database.
  std::error_code ignored;
  const std::string real = std::filesystem::weakly_canonical(path, ignored);
  const bool self_contained = !std::filesystem::exists(real + "-wal", ignored) &&
                              !std::filesystem::exists(real + "-journal", ignored);
  using Mode = Connection::Mode;
  TT_ASSIGN_OR_RETURN(Connection connection,
                      Connection::Open(path, !options.read_only              ? Mode::kReadWrite
                                             : self_contained && locked.ok() ? Mode::kFrozen
                                                                             : Mode::kReadOnly));
  connection.SetCheckpointOnClose(self_contained);
  TT_RETURN_IF_ERROR(RequireIntact(connection));
  TT_RETURN_IF_ERROR(Migrate(connection, CurrentMigrations()));
  TT_RETURN_IF_ERROR(connection.Script("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"));
  return std::unique_ptr<Store>(new Store(std::move(lock), std::move(connection), options));
}

Store::Store(UniqueFd lock, Connection connection, StoreOptions options)
    : lock_(std::move(lock)),
      path_(connection.path()),
      options_(options),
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
    TT_ASSIGN_OR_RETURN(most_trials_held_, CountTrials(connection_));
    watch_.Note();
  }
  return Write([&](Connection& connection) {
    TT_RETURN_IF_ERROR(connection.Script("DELETE FROM owner"));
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

absl::Status Store::Commit(const Run& run) {
  return Write([&](Connection& connection) -> absl::Status {
    mutex_.AssertHeld();
    TT_ASSIGN_OR_RETURN(const int64_t run_id, InsertRun(connection, run));
    int64_t position = 0;
    for (const v1::Trial& trial : run.trials) {
      TT_RETURN_IF_ERROR(InsertTrial(connection, run_id, position++, trial));
    }
    if (run.winner) TT_RETURN_IF_ERROR(PutWinner(connection, run_id, *run.winner));
    most_trials_held_ += position;
    if (most_trials_held_ <= options_.max_trials) return absl::OkStatus();
    // Pruning goes a tenth below the limit, so that few commits have to prune.
    TT_RETURN_IF_ERROR(
        connection.Execute("DELETE FROM runs WHERE id < ?1 AND id <= (SELECT run_id FROM trials "
                           "ORDER BY run_id DESC LIMIT 1 OFFSET ?2)",
                           {run_id, options_.max_trials - options_.max_trials / 10}));
    TT_ASSIGN_OR_RETURN(most_trials_held_, CountTrials(connection));
    return absl::OkStatus();
  });
}

absl::Status Store::CopyTo(const std::string& path,
                           absl::FunctionRef<absl::Status()> still_wanted) {
  {
    const MutexLock lock(mutex_);
    TT_RETURN_IF_ERROR(connection_.ExecuteWhile("VACUUM INTO ?", {path}, still_wanted));
  }
  TT_ASSIGN_OR_RETURN(Connection copy, Connection::Open(path, Connection::Mode::kReadWrite));
  return copy.Script("DELETE FROM owner; PRAGMA journal_mode = DELETE");
}

absl::Status Store::PutWinners(const std::vector<v1::Answer>& winners) {
  return Write([&](Connection& connection) {
    for (const v1::Answer& winner : winners) TT_RETURN_IF_ERROR(PutWinner(connection, 0, winner));
    return absl::OkStatus();
  });
}

absl::Status Store::Forget(const std::vector<std::string>& keys) {
  return Write([&](Connection& connection) {
    for (const std::string& key : keys) {
      TT_RETURN_IF_ERROR(connection.Execute("DELETE FROM winners WHERE key = ?", {Blob{key}}));
      TT_RETURN_IF_ERROR(connection.Execute("DELETE FROM runs WHERE key = ?", {Blob{key}}));
    }
    return absl::OkStatus();
  });
}

absl::Status Store::ForEachWinner(absl::FunctionRef<void(const v1::Answer&)> visit) {
  const MutexLock lock(mutex_);
  v1::Answer answer;
  return connection_.Query("SELECT id, answer FROM winners ORDER BY id", {}, [&](const Row& row) {
    const absl::string_view bytes = row.Bytes(1);
    if (!answer.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
        !answer.has_tiling()) {
      return Damaged(absl::StrCat("winner ", row.Integer(0)));
    }
    visit(answer);
    return absl::OkStatus();
  });
}

absl::Status Store::ForEachRun(
    const v1::Query& key,
    absl::FunctionRef<absl::Status(const v1::Provenance&, const std::vector<v1::Trial>&)> visit) {
  std::vector<std::pair<int64_t, v1::Provenance>> runs;
  {
    const MutexLock lock(mutex_);
    TT_RETURN_IF_ERROR(connection_.Query(
        "SELECT id, host, device, tuner_version, seed, ended_unix_us FROM runs WHERE key = ?"
        " ORDER BY id",
        {Blob{IdentityOf(key)}}, [&](const Row& row) {
          v1::Provenance& origin = runs.emplace_back(row.Integer(0), v1::Provenance()).second;
          origin.set_host(std::string(row.Bytes(1)));
          origin.set_device(std::string(row.Bytes(2)));
          origin.set_tuner_version(std::string(row.Bytes(3)));
          origin.set_seed(static_cast<uint32_t>(row.Integer(4)));
          *origin.mutable_time() = TimeUtil::MicrosecondsToTimestamp(row.Integer(5));
          return absl::OkStatus();
        }));
  }
  for (const auto& [run_id, provenance] : runs) {
    TT_ASSIGN_OR_RETURN(const std::vector<v1::Trial> trials, ReadTrials(run_id));
    TT_RETURN_IF_ERROR(visit(provenance, trials));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TriedKey>> Store::LatestKeysLike(const v1::Query& key, int64_t most) {
  const MutexLock lock(mutex_);
  // Another database's pages would be reported as damage.
  if (!options_.read_only) TT_RETURN_IF_ERROR(RequireSameFile());
  std::vector<TriedKey> keys;
  TT_RETURN_IF_ERROR(connection_.Query(
      "SELECT key, max(id) FROM runs WHERE target = ? AND kernel = ? AND kernel_version = ?"
      " GROUP BY key ORDER BY 2 DESC LIMIT ?",
      {key.target(), key.kernel(), key.kernel_version(), most}, [&](const Row& row) {
        const absl::string_view bytes = row.Bytes(0);
        TriedKey& tried = keys.emplace_back(TriedKey{.last_run = row.Integer(1)});
        return tried.key.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))
                   ? absl::OkStatus()
                   : Damaged(absl::StrCat("run ", tried.last_run));
      }));
  return keys;
}

absl::StatusOr<std::vector<v1::Trial>> Store::ReadTrials(int64_t run_id) {
  const MutexLock lock(mutex_);
  std::vector<v1::Trial> trials;
  TT_RETURN_IF_ERROR(connection_.Query(
      "SELECT stage, tiling, outcome, detail, time_us, samples, elapsed_seconds FROM trials"
      " WHERE run_id = ? ORDER BY position",
      {run_id}, [&](const Row& row) {
        v1::Trial& trial = trials.emplace_back();
        const auto stage = ParseWord<v1::Stage>(row.Bytes(0));
        const auto outcome = ParseWord<v1::Outcome>(row.Bytes(2));
        if (!stage.ok() || !outcome.ok() ||
            !ParseJson(row.Bytes(1), *trial.mutable_tiling()).ok()) {
          return Damaged(absl::StrCat("a trial of run ", run_id));
        }
        trial.set_stage(*stage);
        trial.set_outcome(*outcome);
        trial.set_detail(std::string(row.Bytes(3)));
        if (const std::optional<double> time_us = row.Real(4)) trial.set_time_us(*time_us);
        trial.set_samples(static_cast<int32_t>(row.Integer(5)));
        trial.set_elapsed_seconds(row.Real(6).value_or(0));
        return absl::OkStatus();
      }));
  return trials;
}

}  // namespace tiletune::db
