#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "answers/neighbours.h"
#include "base/mutex.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// The stored winners, in memory. The index is thread-safe, and locks out lookups only to move a
// record in or to swap in a rebuilt index.
class RecordIndex {
 public:
  // Adds a record, in place of any record with an equal key.
  void Put(const v1::Answer& record);

  // Removes the records of these keys, in a time that follows their number. Remove must not run
  // concurrently with Put, whose record could be lost.
  void Remove(const std::vector<v1::Query>& keys);

  // Finds the record of a key. A key without a kernel version finds the version that was measured
  // last.
  std::optional<v1::Answer> Find(v1::Query key) const;

  // Finds a record as Find does, and returns the record serialised, or an empty string if the key
  // has no record. `key` is changed during the call, to save a copy, and then restored.
  std::string FindBytes(v1::Query& key) const;

  // The `count` records nearest to `key` and within `reach`, by the distance that Neighbours
  // defines.
  std::vector<v1::Answer> Near(const v1::Query& key, double reach, bool any_target,
                               size_t count) const;

  // Up to `count` records that come after `cursor`, in the order in which their keys were first
  // added. It moves the cursor, which starts at 0, past them. Removing records makes no cursor skip
  // another.
  std::vector<v1::Answer> Page(uint64_t& cursor, size_t count) const;

  // The versions of a Python kernel that have had records, the last measured first.
  std::vector<std::string> KnobVersions(const std::string& kernel) const;

  size_t size() const;

 private:
  struct Entry {
    std::string kernel_version;
    int64_t measured_at_us = 0;
    size_t position = 0;  // The entry's position in `entries_`.
    // An entry's serial number never changes, and serial numbers rise along `entries_`.
    uint64_t serial = 0;
    // The record is kept serialised, which takes a fifth of the memory of a parsed message. It is
    // empty once the record is removed.
    std::string record;
  };

  void Insert(const v1::Answer& record, uint64_t serial);
  void OfferToNeighbours(const v1::Answer& record, const Entry& entry)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OfferAgain(size_t position) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Compact();

  mutable SharedMutex mutex_;
  size_t size_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<uint64_t> last_serial_ = 0;
  // When each version of each Python kernel was last measured.
  absl::flat_hash_map<std::string, absl::flat_hash_map<std::string, int64_t>> knob_kernels_
      ABSL_GUARDED_BY(mutex_);
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, absl::InlinedVector<Entry*, 1>> versions_by_key_
      ABSL_GUARDED_BY(mutex_);
  Neighbours neighbours_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
