// A cache of answers inside the caller's process, for lookups on a model's hot path. Link
// tiletune::client.
//
// A hit takes no lock and allocates nothing. The cache refreshes its answers in the background, and
// keeps serving them while the daemon is down. Nothing is evicted, so a pointer to an answer stays
// valid for as long as the cache lives. All methods are thread-safe.
#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "tiletune/client.h"

namespace tiletune {

struct ProblemKey;

struct CacheOptions {
  v1::Query context;  // The target, kernel, constraints and cache mode of every problem.
  // The most problems held. Nothing is evicted: further ones are asked of the daemon each time.
  size_t capacity = 16384;
  double refresh_seconds = 30;
  // How long TilingCache::Get waits for the daemon to answer a problem that is not cached.
  double timeout_seconds = 0.1;
  Credentials credentials;
};

class TilingCache {
 public:
  // A handle's answer never changes, and must not be used after the cache is destroyed.
  using Handle = std::shared_ptr<const v1::Answer>;

  explicit TilingCache(const std::string& address = DefaultServerAddress(),
                       CacheOptions options = {});
  ~TilingCache();

  // Fetches many problems at once, as at start-up. If one is invalid, that is the error, and the
  // valid ones are held all the same.
  absl::Status Preload(const std::vector<v1::Problem>& problems);

  // The held answer for a problem, or null. Find never waits.
  const v1::Answer* Find(const v1::Problem& problem) const;

  // The held answer for a problem or else, within the timeout, the daemon's. The cache holds the
  // table that covers any of its problems, and answers the table's other sizes without the daemon,
  // except those that have a record of their own.
  absl::StatusOr<Handle> Get(const v1::Problem& problem);

  // Fetches all held problems again, to take up new winners. The background thread does this too.
  absl::Status Refresh();

 private:
  struct Entry;
  struct Storage;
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
  std::vector<std::atomic<Entry*>> slots_;  // A hash table with open addressing, at most half full.
  std::unique_ptr<Storage> storage_;
  std::jthread refresher_;
};

}  // namespace tiletune
