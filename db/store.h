#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "db/sqlite.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune::db {

// Everything that one job learned about one key.
struct Run {
  v1::Query key;
  v1::JobKind kind = v1::JOB_KIND_TUNE;
  v1::Provenance provenance;
  std::string error;  // Empty if the job succeeded.
  std::vector<v1::Trial> trials;
  std::optional<v1::Answer> winner;  // Replaces the key's stored one.
};

// A sweep that has not ended.
struct Sweep {
  int64_t id = 0;  // 0 until it is stored.
  v1::SweepRequest request;
  int64_t created_unix_us = 0;
  double spent_seconds = 0;
};

struct StoreOptions {
  bool read_only = false;
  // Past this, the oldest runs and their trials go. The newest run and all winners stay.
  int64_t max_trials = 500000;
};

// The winners and trials in one SQLite file, which one Store owns at a time. Thread-safe.
class Store {
 public:
  // Creates the file if there is none. INVALID_ARGUMENT for a file that is not ours or is newer,
  // and DATA_LOSS for a damaged one; these are left as they were. FAILED_PRECONDITION, naming the
  // owner, if another Store has it.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::string& path,
                                                     StoreOptions options = {});

  ~Store();

  // Begins writing, and says how later callers of Open hear of this owner. Until then an existing
  // file of the current schema is unchanged, so one that proves damaged is left alone.
  absl::Status Claim(const std::string& description);

  // FAILED_PRECONDITION if it is read-only.
  absl::Status RequireWritable() const;

  // False from a failed write until TryWriting succeeds.
  bool healthy() const { return healthy_; }
  void TryWriting();

  // Its name, or empty for a local one.
  const std::string& network_file_system() const { return network_file_system_; }

  // Writes a consistent copy, as one file, to an absolute path that is empty or does not exist.
  absl::Status CopyTo(const std::string& path);

  // All of the run is on disk when this succeeds, and none of it otherwise.
  absl::Status Commit(const Run& run);

  // Each is one transaction too. Forget takes the identities of keys, and removes their trials.
  absl::Status PutWinners(const std::vector<v1::Answer>& winners);
  absl::Status Forget(const std::vector<std::string>& keys);

  // In the order in which their keys were first stored. `visit` must not use the store.
  absl::Status ForEachWinner(absl::FunctionRef<void(const v1::Answer&)> visit);

  // Oldest first. `visit` runs without the store's lock, and ends the walk by returning an error.
  absl::Status ForEachRun(
      const v1::Query& key,
      absl::FunctionRef<absl::Status(const v1::Provenance&, const std::vector<v1::Trial>&)> visit);

  absl::StatusOr<int64_t> AddSweep(const Sweep& sweep);
  absl::Status SetSweepTime(int64_t id, double spent_seconds);
  absl::Status RemoveSweep(int64_t id);
  absl::StatusOr<std::vector<Sweep>> ListSweeps();

  // Replaces the stored miss log.
  absl::Status SaveMisses(const std::vector<v1::Miss>& misses);
  absl::Status ForEachMiss(absl::FunctionRef<void(const v1::Query&, int64_t count)> visit);

 private:
  Store(UniqueFd lock, Connection connection, StoreOptions options);

  // One transaction, under the lock.
  absl::Status Write(absl::FunctionRef<absl::Status()> body);

  absl::StatusOr<std::vector<v1::Trial>> ReadTrials(int64_t run_id);

  // Outlives the connection: closing any descriptor of a file drops SQLite's own locks on it.
  UniqueFd lock_;
  StoreOptions options_;
  std::string network_file_system_;
  std::atomic<bool> healthy_ = true;
  std::mutex mutex_;
  Connection connection_;
  bool owned_ = false;
  bool journal_chosen_ = false;
  int64_t most_trials_held_ = 0;  // Forgetting leaves it too high, until the next count.
};

}  // namespace tiletune::db
