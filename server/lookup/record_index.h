#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <shared_mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "server/lookup/neighbours.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// The stored winners, in memory. Thread-safe; its lock is held only to copy a record in or out.
class RecordIndex {
 public:
  // Replaces the record of the same key, if there is one.
  void Put(const v1::Answer& record);

  // Takes the identities of keys. It must not run beside Put.
  void Remove(const absl::flat_hash_set<std::string>& keys);

  // A key without a kernel version finds the version that was measured last.
  std::optional<v1::Answer> Find(v1::Query key) const;

  // The same, serialised; empty if there is none. The key is left as it was.
  std::string FindBytes(v1::Query& key) const;

  // The nearest `count` records within `reach`, as Neighbours measures it.
  std::vector<v1::Answer> Near(const v1::Query& key, double reach, bool any_target,
                               size_t count) const;

  // Up to `count` records from position `first`, in the order in which their keys came.
  std::vector<v1::Answer> Page(size_t first, size_t count) const;

  size_t size() const;

 private:
  struct Entry {
    std::string kernel_version;
    int64_t measured_at_us = 0;
    size_t position = 0;
    std::string record;  // Serialised, which takes a fifth of the memory.
  };

  mutable std::shared_mutex mutex_;
  std::deque<Entry> entries_;
  absl::flat_hash_map<std::string, absl::InlinedVector<Entry*, 1>> versions_by_key_;
  Neighbours neighbours_;
};

}  // namespace tiletune
