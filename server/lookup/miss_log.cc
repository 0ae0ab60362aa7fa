#include "server/lookup/miss_log.h"

#include <algorithm>
#include <utility>

#include "ops/key.h"

namespace tiletune {

void MissLog::Add(const v1::Query& key, int64_t count) {
  const std::string identity = IdentityOf(key);
  const MutexLock lock(mutex_);
  changed_ = true;
  if (const auto known = by_key_.find(identity); known != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, known->second);
  } else {
    *entries_.emplace_front().miss.mutable_query() = key;
    by_key_[identity] = entries_.begin();
  }
  v1::Miss& miss = entries_.front().miss;
  miss.set_count(static_cast<int32_t>(std::min<int64_t>(miss.count() + count, INT32_MAX)));
  if (entries_.size() > kCapacity) {
    by_key_.erase(IdentityOf(entries_.back().miss.query()));
    entries_.pop_back();
  }
}

void MissLog::Remove(v1::Query key) {
  const std::string named = IdentityOf(key);
  key.clear_kernel_version();
  const MutexLock lock(mutex_);
  for (const std::string& identity : {named, IdentityOf(key)}) {
    if (const auto entry = by_key_.extract(identity)) {
      entries_.erase(entry.mapped());
      changed_ = true;
    }
  }
}

std::vector<v1::Miss> MissLog::List() const {
  std::vector<v1::Miss> misses;
  {
    const MutexLock lock(mutex_);
    for (const Entry& entry : entries_) misses.push_back(entry.miss);
  }
  std::ranges::stable_sort(misses, std::greater(), &v1::Miss::count);
  return misses;
}

std::optional<std::vector<v1::Miss>> MissLog::TakeChanges() {
  {
    const MutexLock lock(mutex_);
    if (!std::exchange(changed_, false)) return std::nullopt;
  }
  return List();
}

std::optional<v1::Query> MissLog::TakeForTuning() {
  const MutexLock lock(mutex_);
  const auto next = std::ranges::max_element(
      entries_, {}, [](const Entry& entry) { return entry.handed_out ? 0 : entry.miss.count(); });
  if (next == entries_.end() || std::exchange(next->handed_out, true)) return std::nullopt;
  return next->miss.query();
}

void MissLog::GiveBack(const v1::Query& key) {
  const MutexLock lock(mutex_);
  if (const auto known = by_key_.find(IdentityOf(key)); known != by_key_.end()) {
    known->second->handed_out = false;
  }
}

}  // namespace tiletune
