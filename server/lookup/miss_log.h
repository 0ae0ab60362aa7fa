#pragma once

#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// Counts the lookups that found no measured record. When it is full, the key that was asked for
// longest ago goes. Thread-safe.
class MissLog {
 public:
  static constexpr size_t kCapacity = 10000;

  // `key` is canonical, but has a kernel version only if the caller named one.
  void Add(const v1::Query& key, int64_t count = 1);

  // Forgets a key that has been tuned, whether or not its version was named.
  void Remove(v1::Query key);

  // The most frequent first.
  std::vector<v1::Miss> List() const;

  // The same, if the log has changed since the last call.
  std::optional<std::vector<v1::Miss>> TakeChanges();

  // The most frequent key that has not been handed out yet, or was given back.
  std::optional<v1::Query> TakeForTuning();
  void GiveBack(const v1::Query& key);

 private:
  struct Entry {
    v1::Miss miss;
    bool handed_out = false;
  };

  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The latest first.
  absl::flat_hash_map<std::string, std::list<Entry>::iterator> by_key_;
  bool changed_ = false;
};

}  // namespace tiletune
