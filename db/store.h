#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "base/unique_fd.h"
#include "db/database_file.h"
#include "db/file_watch.h"
#include "db/sqlite.h"
#include "ops/table.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune::db {

// Everything that one job learned about one key.
struct Run {
  v1::Query key;
  v1::JobKind kind = v1::JOB_KIND_TUNE;
  v1::Provenance provenance;
  std::string error;  // Why the job failed, or empty if it succeeded.
  std::vector<v1::Trial> trials;
  std::optional<v1::Answer> winner;  // If set, this answer replaces the key's stored winner.
};

// A key that has runs.
struct TriedKey {
  v1::Query key;
  int64_t last_run = 0;  // The number of its latest run.
};

// A sweep that has not ended.
struct Sweep {
  int64_t id = 0;  // The id is 0 until the sweep is stored.
  v1::SweepRequest request;
  int64_t created_unix_us = 0;
  double spent_seconds = 0;
};

// What one process has changed in its miss log. Each key comes from IdentityOf.
struct MissChanges {
  // The missed keys and their counts. The key that was missed last is at the end.
  std::vector<std::pair<std::string, int64_t>> added;
  std::vector<std::string> removed;
  size_t capacity = 0;  // The stored log keeps this many keys: those that were missed last.
};

// Whether an error is that of a write to the database, as on a full disk.
bool IsWriteError(const absl::Status& status);

struct StoreOptions {
  // Never write to the file or its folder, and keep writers out.
  bool read_only = false;
  // Read the file beside its owner and other such readers. Nothing but misses can be stored, and a
  // missing file is taken as empty and not created.
  bool shared = false;
  // When the store holds more than `max_trials` trials, the oldest runs and their trials are
  // deleted. The newest run and all winners stay. The default trades the length of the history
  // against the size of the file.
  int64_t max_trials = 500000;
  Tenure tenure = Tenure::kLasting;
  std::vector<std::string> host_targets;  // For CurrentMigrations.
};

// The winners and trials in one SQLite file, which one Store owns at a time. Thread-safe.
class Store {
 public:
  // Opens the database, and creates a missing file. Returns INVALID_ARGUMENT for a file that is not
  // a tiletune database or has a newer schema, and DATA_LOSS for a damaged file; a refused file is
  // left unchanged. Returns FAILED_PRECONDITION, naming the owner, if another Store has the file
  // open.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::string& path,
                                                     StoreOptions options = {});

  ~Store();

  // Begins writing, and stores the description of this owner that later callers of Open see in
  // their error. Before Claim, an existing file of the current schema is not changed, so a file
  // that proves damaged while loading is left alone.
  absl::Status Claim(const std::string& description);

  // Returns FAILED_PRECONDITION if the store is read-only.
  absl::Status RequireWritable() const;

  // The store is unhealthy from a failed write until TryWriting succeeds.
  bool healthy() const { return healthy_; }
  void TryWriting();
  // Makes the store unhealthy for good if its file has been removed or replaced. Every write checks
  // that too.
  void CheckFile();

  // Whether another daemon is waiting to own the file.
  bool IsAwaited() const;

  // The permission bits of the database file.
  uint32_t mode() const;

  // The name of the network file system that holds the database, or empty on a local file system.
  const std::string& network_file_system() const { return network_file_system_; }

  // Writes a consistent copy of the database, as one file, to an absolute path that names an empty
  // file or no file.
  absl::Status CopyTo(const std::string& path, absl::FunctionRef<absl::Status()> still_wanted);

  // Stores a run in one transaction: the whole run is on disk after a success, and no part of the
  // run after a failure.
  absl::Status Commit(const Run& run);

  // Stores winners, and gives each of `layers` its tables, in one transaction.
  absl::Status Put(const std::vector<v1::Answer>& winners, const std::vector<LayerTables>& layers);

  // Removes the winners and trials of keys, and gives each of `layers` its tables, likewise.
  absl::Status Forget(const std::vector<v1::Query>& keys, const std::vector<LayerTables>& layers);

  absl::StatusOr<std::vector<LayerTables>> ListTables();

  // Visits the winners in the order in which their keys were first stored. `visit` runs under the
  // store's lock, and so must not use the store.
  absl::Status ForEachWinner(absl::FunctionRef<void(const v1::Answer&)> visit);

  // Visits the runs of a key, oldest first. `visit` runs without the store's lock, and ends the
  // visits by returning an error.
  absl::Status ForEachRun(
      const v1::Query& key,
      absl::FunctionRef<absl::Status(const v1::Provenance&, const std::vector<v1::Trial>&)> visit);

  // Up to `most` keys with runs that have this key's target, kernel and version, the latest first.
  absl::StatusOr<std::vector<TriedKey>> LatestKeysLike(const v1::Query& key, int64_t most);

  absl::StatusOr<int64_t> AddSweep(const Sweep& sweep);
  absl::Status SetSweepTime(int64_t id, double spent_seconds);
  // The sweep is never listed again, even if the disk is full.
  void RemoveSweep(int64_t id, int64_t created_unix_us);
  absl::StatusOr<std::vector<Sweep>> ListSweeps();

  // Applies changes to the stored miss log. Does nothing if the file cannot or must not be written.
  absl::Status SaveMisses(const MissChanges& changes);
  absl::Status ForEachMiss(absl::FunctionRef<void(const v1::Query&, int64_t count)> visit);

 private:
  Store(UniqueFd lock, Connection connection, StoreOptions options);

  // Runs `body` as one transaction, with `mutex_` held.
  absl::Status Write(absl::FunctionRef<absl::Status(Connection&)> body) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Status RequireSameFile() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<int64_t> CountTrials() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::string EndedSweepMark(int64_t id, int64_t created_unix_us) const;
  absl::Status Damaged(absl::string_view what) const;
  absl::StatusOr<std::vector<v1::Trial>> ReadTrials(int64_t run_id) ABSL_LOCKS_EXCLUDED(mutex_);

  // The file lock is declared first so as to outlive the connection, because closing any descriptor
  // of a file drops SQLite's own locks on the file.
  UniqueFd lock_;
  const std::string path_;
  const StoreOptions options_;
  const std::string network_file_system_;
  std::atomic<bool> healthy_ = true;
  Mutex mutex_;
  Connection connection_ ABSL_GUARDED_BY(mutex_);
  FileWatch watch_ ABSL_GUARDED_BY(mutex_);
  bool file_is_lost_ ABSL_GUARDED_BY(mutex_) = false;
  bool owned_ ABSL_GUARDED_BY(mutex_) = false;
  bool journal_chosen_ ABSL_GUARDED_BY(mutex_) = false;
  // An upper bound on the number of stored trials. Forget leaves the bound too high until the
  // trials are next counted.
  int64_t most_trials_held_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tiletune::db
