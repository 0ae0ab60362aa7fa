#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// The tables that a daemon has sent with its answers to keys that differ only in their problems.
// Thread-safe.
class HeldTables {
 public:
  // Takes the table out of an answer, and drops the held tables that the answer shows to be stale.
  void Take(v1::Answer& answer);

  // The covered answer for a problem, if a held table gives one. With `overridden` set, the daemon
  // has a better answer, and this one is only for a caller that cannot reach the daemon.
  std::optional<v1::Answer> AnswerFor(const v1::Problem& problem) const;

 private:
  mutable SharedMutex mutex_;
  // The answers that came with a table, by the layer of their problem, the latest first.
  absl::flat_hash_map<std::string, std::vector<v1::Answer>> layers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
