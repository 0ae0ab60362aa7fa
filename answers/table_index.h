#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "ops/table.h"

namespace tiletune {

// The stored tables, in memory. A layer may have several, and each size is served by the first in
// the order of Precedes that has a row for it. Thread-safe.
class TableIndex {
 public:
  // An answer with a table.
  using Entry = std::shared_ptr<const v1::Answer>;

  void Replace(const LayerTables& layer);

  // The tables of a layer, whatever sizes they cover, in their order. An empty version stands for
  // the version whose first table is the newest.
  std::vector<Entry> Of(const Layer& layer, const std::string& kernel_version) const;

  // The table that serves a canonical key, or null.
  Entry Covering(const v1::Query& key) const;

  std::vector<Entry> All() const;

 private:
  mutable SharedMutex mutex_;
  // The tables by their layer, and then by their kernel's version.
  absl::flat_hash_map<std::string, std::map<std::string, std::vector<Entry>>> layers_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
