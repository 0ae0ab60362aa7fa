#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "base/status_macros.h"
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
  // The answer that is remembered under `identity`, or else that of `work_out`.
  absl::StatusOr<SerialisedAnswer> Get(const std::string& identity,
                                       absl::FunctionRef<absl::StatusOr<v1::Answer>()> work_out) {
    uint64_t generation = 0;
    {
      const ReaderLock lock(mutex_);
      if (const auto found = answers_.find(identity); found != answers_.end()) return found->second;
      generation = generation_;
    }
    TT_ASSIGN_OR_RETURN(const v1::Answer fresh, work_out());
    SerialisedAnswer answer = {.source = fresh.source(), .bytes = fresh.SerializeAsString()};
    const WriterLock lock(mutex_);
    if (generation != generation_) return answer;
    if (bytes_ > kMostBytes) Drop();
    bytes_ += identity.size() + answer.bytes.size() + sizeof(decltype(answers_)::value_type);
    return answers_[identity] = std::move(answer);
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
