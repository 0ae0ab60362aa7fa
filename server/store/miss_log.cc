#include "server/store/miss_log.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ops/key.h"

namespace tiletune {

void MissLog::Add(const v1::Query& key, int64_t count) {
  const MutexLock lock(mutex_);
  Touch(key, count).unsaved += count;
}

void MissLog::Restore(const v1::Query& key, int64_t count) {
  const MutexLock lock(mutex_);
  Touch(key, count);
}

MissLog::Entry& MissLog::Touch(const v1::Query& key, int64_t count) {
  const std::string identity = IdentityOf(key);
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
  return entries_.front();
}

void MissLog::Remove(v1::Query key) {
  const std::string named = IdentityOf(key);
  key.clear_kernel_version();
  const MutexLock lock(mutex_);
  for (const std::string& identity : {named, IdentityOf(key)}) Erase(identity);
}

int MissLog::RemoveIf(absl::FunctionRef<bool(const v1::Query&)> selects) {
  const MutexLock lock(mutex_);
  std::vector<std::string> selected;
  for (const Entry& entry : entries_) {
    if (selects(entry.miss.query())) selected.push_back(IdentityOf(entry.miss.query()));
  }
  for (const std::string& identity : selected) Erase(identity);
  return static_cast<int>(selected.size());
}

void MissLog::Erase(const std::string& identity) {
  if (const auto entry = by_key_.extract(identity)) {
    entries_.erase(entry.mapped());
    removed_.push_back(identity);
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

db::MissChanges MissLog::TakeChanges() {
  const MutexLock lock(mutex_);
  db::MissChanges changes = {.removed = std::exchange(removed_, {}), .capacity = kCapacity};
  for (Entry& entry : std::views::reverse(entries_)) {
    if (entry.unsaved > 0)
      changes.added.emplace_back(IdentityOf(entry.miss.query()), std::exchange(entry.unsaved, 0));
  }
  return changes;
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
