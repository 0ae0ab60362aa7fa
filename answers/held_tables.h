#pragma once

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// The tables that a TilingCache has received, by their layer's problem. Thread-safe.
class HeldTables {
 public:
  // Takes the table out of an answer. An answer that is neither measured nor covered shows that
  // its problem's table is gone.
  void Take(v1::Answer& answer);

  // The daemon's covered answer for a problem, if a held table gives one.
  std::optional<v1::Answer> AnswerFor(const v1::Problem& problem) const;

 private:
  mutable SharedMutex mutex_;
  absl::flat_hash_map<std::string, v1::Answer> holders_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
