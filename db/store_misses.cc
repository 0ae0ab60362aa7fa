// The Store's miss log, to which several processes may add at once.
#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "api/database_lock.h"
#include "base/status_macros.h"
#include "db/store.h"

namespace tiletune::db {
namespace {

// The table holds the key that was missed last first. It has no index, so it is read and written
// whole.
absl::Status Apply(const MissChanges& changes, Connection& connection) {
  absl::flat_hash_map<std::string, int64_t> counts;
  std::vector<std::string> order;
  for (const auto& [key, count] : std::views::reverse(changes.added)) order.push_back(key);
  TT_RETURN_IF_ERROR(
      connection.Query("SELECT key, count FROM misses ORDER BY rowid", {}, [&](const Row& row) {
        counts[order.emplace_back(row.Bytes(0))] += row.Integer(1);
        return absl::OkStatus();
      }));
  for (const std::string& key : changes.removed) counts.erase(key);
  for (const auto& [key, count] : changes.added) counts[key] += count;

  TT_RETURN_IF_ERROR(connection.Script("DELETE FROM misses"));
  size_t kept = 0;
  for (const std::string& key : order) {
    const auto miss = counts.extract(key);
    if (!miss) continue;
    if (kept++ == changes.capacity) break;
    TT_RETURN_IF_ERROR(
        connection.Execute("INSERT INTO misses VALUES (?, ?)", {Blob{key}, miss.mapped()}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Store::SaveMisses(const MissChanges& changes) {
  if (options_.read_only) return absl::OkStatus();
  if (!options_.shared)
    return Write([&](Connection& connection) { return Apply(changes, connection); });
  // The misses are not saved while a read-only daemon holds the database, because that daemon
  // relies on the file never changing.
  if (DatabaseLockOn(lock_.get()) == F_RDLCK) return absl::OkStatus();
  const MutexLock lock(mutex_);
  return connection_.Transaction([&] {
    mutex_.AssertHeld();
    return Apply(changes, connection_);
  });
}

absl::Status Store::ForEachMiss(absl::FunctionRef<void(const v1::Query&, int64_t count)> visit) {
  const MutexLock lock(mutex_);
  return connection_.Query("SELECT key, count FROM misses ORDER BY rowid DESC", {},
                           [&](const Row& row) {
                             v1::Query key;
                             if (!key.ParseFromString(std::string(row.Bytes(0))))
                               return Damaged("a miss");
                             visit(key, row.Integer(1));
                             return absl::OkStatus();
                           });
}

}  // namespace tiletune::db
