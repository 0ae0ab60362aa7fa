// The Store's runs, trials, winners and tables.
#include "absl/strings/str_cat.h"
#include "api/json.h"
#include "base/status_macros.h"
#include "db/store.h"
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

absl::Status ReplaceLayers(Connection& connection, const std::vector<LayerTables>& layers) {
  for (const LayerTables& layer : layers) {
    const Blob key = {IdentityOf(layer.key)};
    TT_RETURN_IF_ERROR(connection.Execute("DELETE FROM layer_tables WHERE layer = ?", {key}));
    for (const v1::Answer& table : layer.tables) {
      TT_RETURN_IF_ERROR(connection.Execute("INSERT INTO layer_tables VALUES (?, ?)",
                                            {key, Blob{table.SerializeAsString()}}));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int64_t> Store::CountTrials() {
  return connection_.QueryInteger("SELECT count(*) FROM trials");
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
    TT_ASSIGN_OR_RETURN(most_trials_held_, CountTrials());
    return absl::OkStatus();
  });
}

absl::Status Store::Put(const std::vector<v1::Answer>& winners,
                        const std::vector<LayerTables>& layers) {
  return Write([&](Connection& connection) {
    for (const v1::Answer& winner : winners) TT_RETURN_IF_ERROR(PutWinner(connection, 0, winner));
    return ReplaceLayers(connection, layers);
  });
}

absl::Status Store::Forget(const std::vector<v1::Query>& keys,
                           const std::vector<LayerTables>& layers) {
  return Write([&](Connection& connection) {
    for (const v1::Query& query : keys) {
      const Blob key = {IdentityOf(query)};
      TT_RETURN_IF_ERROR(connection.Execute("DELETE FROM winners WHERE key = ?", {key}));
      TT_RETURN_IF_ERROR(connection.Execute("DELETE FROM runs WHERE key = ?", {key}));
    }
    return ReplaceLayers(connection, layers);
  });
}

absl::StatusOr<std::vector<LayerTables>> Store::ListTables() {
  const MutexLock lock(mutex_);
  std::vector<LayerTables> layers;
  TT_RETURN_IF_ERROR(connection_.Query(
      "SELECT rowid, answer FROM layer_tables ORDER BY layer", {}, [&](const Row& row) {
        v1::Answer table;
        if (!table.ParseFromString(std::string(row.Bytes(1))) || !Layer::Of(table) ||
            table.table().rows().empty()) {
          return Damaged(absl::StrCat("table ", row.Integer(0)));
        }
        const v1::Query key = LayerKeyOf(table);
        if (layers.empty() || IdentityOf(layers.back().key) != IdentityOf(key))
          layers.push_back({.key = key});
        layers.back().tables.push_back(std::move(table));
        return absl::OkStatus();
      }));
  return layers;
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
