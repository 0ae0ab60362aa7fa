#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

struct SerialisedAnswer {
  v1::Source source = v1::SOURCE_UNSPECIFIED;
  std::string bytes;
};

// The answers that were worked out for keys without a record, until what is stored changes.
// Thread-safe.
class AnswerMemo {
 public:
  // Read this before working an answer out, and give it to Put.
  uint64_t generation() const {
    const ReaderLock lock(mutex_);
    return generation_;
  }

  std::optional<SerialisedAnswer> Find(const std::string& identity) const {
    const ReaderLock lock(mutex_);
    const auto found = answers_.find(identity);
    return found == answers_.end() ? std::nullopt : std::optional(found->second);
  }

  void Put(const std::string& identity, const SerialisedAnswer& answer, uint64_t generation) {
    const WriterLock lock(mutex_);
    if (generation != generation_) return;
    if (bytes_ > kMostBytes) Drop();
    bytes_ += identity.size() + answer.bytes.size() + sizeof(decltype(answers_)::value_type);
    answers_[identity] = answer;
  }

  // Call this after each change to what is stored.
  void Forget() {
    const WriterLock lock(mutex_);
    ++generation_;
    Drop();
  }

 private:
  // Room for some 20,000 answers. When it is full the memo starts afresh.
  static constexpr size_t kMostBytes = size_t{8} << 20;

  void Drop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    answers_.clear();
    bytes_ = 0;
  }

  mutable SharedMutex mutex_;
  uint64_t generation_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, SerialisedAnswer> answers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
