#pragma once

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "db/store.h"
#include "kernels/catalog.h"
#include "server/tuning/experience.h"

namespace tiletune {

// Turns the stored trials into a new job's experience. Used by one thread.
class PastTrials {
 public:
  PastTrials(const Catalog& catalog, db::Store& store) : catalog_(catalog), store_(store) {}

  // The trials of the other keys of this key's kernel, version and target, the nearest first.
  absl::StatusOr<Experience> For(const v1::Query& key);

 private:
  struct Known {
    int64_t last_run = 0;
    Experience experience;
  };

  absl::Status Read(const v1::Query& key, Experience& experience) const;

  const Catalog& catalog_;
  db::Store& store_;
  // What was read before, by the key's identity. Parsing a job's trials takes milliseconds.
  absl::flat_hash_map<std::string, Known> known_;
};

}  // namespace tiletune
