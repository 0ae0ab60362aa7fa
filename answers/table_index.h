#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "ops/table.h"

namespace tiletune {

// The stored tables, in memory. Thread-safe.
class TableIndex {
 public:
  // An answer that holds a table.
  using Holder = std::shared_ptr<const v1::Answer>;

  // Adds a table, in place of any of the same layer and kernel version.
  void Put(const v1::Answer& table);
  void Remove(const v1::Answer& table);

  // The table of a layer, whatever sizes it covers, or null. A key without a kernel version finds
  // the table that was made last.
  Holder Find(const Layer& layer, const std::string& kernel_version) const;

  // A table that covers a canonical key, or null.
  Holder Covering(const v1::Query& key) const;

  std::vector<Holder> All() const;

 private:
  mutable SharedMutex mutex_;
  // Each layer's tables, one for each kernel version, the latest first.
  absl::flat_hash_map<std::string, std::vector<Holder>> layers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
