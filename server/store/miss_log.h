#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "db/store.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// Counts the lookups that found no measured record. A full log drops the key that was asked for
// longest ago. Thread-safe.
class MissLog {
 public:
  // The most keys that the miss log holds. The limit bounds the memory that lookups of untuned keys
  // can make the daemon use, and the time that saving the log takes.
  static constexpr size_t kCapacity = 10000;

  // Counts misses of `key`, which is canonical but has a kernel version only if the lookup named a
  // version.
  void Add(const v1::Query& key, int64_t count = 1);

  // Forgets a key that has been tuned, whether or not the lookups named the key's kernel version.
  void Remove(v1::Query key);

  // Lists the misses, most frequent first.
  std::vector<v1::Miss> List() const;

  // Puts in a miss that the database holds, which is thus no change to be saved.
  void Restore(const v1::Query& key, int64_t count);

  // Forgets the keys that `selects` accepts, and returns how many there were.
  int RemoveIf(absl::FunctionRef<bool(const v1::Query&)> selects);

  // What has changed since the last call. Several processes may add their changes to one database.
  db::MissChanges TakeChanges();

  // Hands out the most frequently missed key that has not been handed out yet, or was returned with
  // GiveBack.
  std::optional<v1::Query> TakeForTuning();
  void GiveBack(const v1::Query& key);

 private:
  struct Entry {
    v1::Miss miss;
    bool handed_out = false;
    int64_t unsaved = 0;  // The part of the count that TakeChanges has not given out.
  };

  Entry& Touch(const v1::Query& key, int64_t count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Erase(const std::string& identity) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);  // The key that was missed last comes first.
  absl::flat_hash_map<std::string, std::list<Entry>::iterator> by_key_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> removed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
