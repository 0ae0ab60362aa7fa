#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "tiletune/client.h"
#include "ops/problem_key.h"

namespace tiletune {

struct CacheOptions {
  v1::Query context;  // The target, kernel, constraints and cache mode of every problem.
  // The most problems held. Nothing is evicted: further ones are asked of the daemon each time.
  size_t capacity = 16384;
  double refresh_seconds = 30;
  double timeout_seconds = 0.1;  // For the lookup of a problem that is not held.
  Credentials credentials;
};

// Answers in the caller's process. A hit takes no lock and allocates nothing. What it holds is
// refreshed in the background, and stays while the daemon is down. Thread-safe.
class TilingCache {
 public:
  // It stays as it is, and lasts as long as the cache.
  using Handle = std::shared_ptr<const v1::Answer>;

  explicit TilingCache(const std::string& address = DefaultServerAddress(),
                       CacheOptions options = {});

  // For start-up. It holds the valid problems even if it reports an invalid one.
  absl::Status Preload(const std::vector<v1::Problem>& problems);

  // Null if the problem is not held. It never waits.
  const v1::Answer* Find(const v1::Problem& problem) const;

  // Asks the daemon, within the timeout, for a problem that is not held.
  absl::StatusOr<Handle> Get(const v1::Problem& problem);

  // Takes up what has been tuned since, as the background thread does.
  absl::Status Refresh();

 private:
  struct Entry {
    Entry(const v1::Problem& asked, const v1::Answer* first)
        : key(asked), answer(first), problem(asked) {}

    ProblemKey key;
    std::atomic<const v1::Answer*> answer;
    v1::Problem problem;
  };

  struct Place {
    size_t slot;
    Entry* entry;
  };

  // The key's slot and entry, or the empty slot where it belongs and null.
  Place Locate(const ProblemKey& key) const;
  v1::Query QueryFor(const v1::Problem& problem) const;
  absl::Status Fetch(const std::vector<v1::Problem>& problems, bool counted);
  void Put(const v1::Problem& problem, const v1::Answer& answer);

  CacheOptions options_;
  Client quick_client_;
  Client patient_client_;
  std::vector<std::atomic<Entry*>> slots_;  // Open addressing, at most half full.
  std::mutex mutex_;                        // For writers.
  std::deque<Entry> entries_;
  std::deque<v1::Answer> answers_;  // Replaced ones too, since a reader may still have them.
  std::jthread refresher_;
};

}  // namespace tiletune
