#include "server/lookup/record_index.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/fingerprint.h"
#include "google/protobuf/util/time_util.h"
#include "ops/key.h"

namespace tiletune {
namespace {

v1::Answer Parsed(const std::string& bytes) {
  v1::Answer record;
  // Parsing cannot fail, because RecordIndex::Put serialised the bytes.
  std::ignore = record.ParseFromString(bytes);
  return record;
}

}  // namespace

void RecordIndex::Put(const v1::Answer& record) {
  v1::Query key = KeyOf(record);
  key.clear_kernel_version();
  const std::string identity = IdentityOf(key);
  Entry entry = {.kernel_version = record.kernel_version(),
                 .measured_at_us = google::protobuf::util::TimeUtil::TimestampToMicroseconds(
                     record.provenance().time()),
                 .record = record.SerializeAsString()};

  const WriterLock lock(mutex_);
  auto& versions = versions_by_key_[identity];
  const auto* same = std::ranges::find(versions, entry.kernel_version, &Entry::kernel_version);
  entry.position = same != versions.end() ? (*same)->position : entries_.size();
  neighbours_.Add(KeyOf(record), entry.position, {entry.measured_at_us, Fingerprint(identity)});
  if (same != versions.end()) {
    **same = std::move(entry);
  } else {
    versions.push_back(&entries_.emplace_back(std::move(entry)));
  }
}

std::vector<v1::Answer> RecordIndex::Near(const v1::Query& key, double reach, bool any_target,
                                          size_t count) const {
  std::vector<v1::Answer> records;
  const ReaderLock lock(mutex_);
  for (const Neighbours::Match& match : neighbours_.Find(key, reach, any_target)) {
    if (records.size() == count) break;
    records.push_back(Parsed(entries_[match.record].record));
  }
  return records;
}

// Remove builds a second index from the remaining records, so that lookups wait only for the swap.
void RecordIndex::Remove(const absl::flat_hash_set<std::string>& keys) {
  RecordIndex rest;
  {
    const ReaderLock lock(mutex_);
    for (const Entry& entry : entries_) {
      const v1::Answer record = Parsed(entry.record);
      if (!keys.contains(IdentityOf(KeyOf(record)))) rest.Put(record);
    }
  }
  const WriterLock lock(mutex_);
  const WriterLock rest_lock(rest.mutex_);
  entries_.swap(rest.entries_);
  versions_by_key_.swap(rest.versions_by_key_);
  std::swap(neighbours_, rest.neighbours_);
}

std::optional<v1::Answer> RecordIndex::Find(v1::Query key) const {
  const std::string bytes = FindBytes(key);
  return bytes.empty() ? std::nullopt : std::optional(Parsed(bytes));
}

std::string RecordIndex::FindBytes(v1::Query& key) const {
  std::string version = std::exchange(*key.mutable_kernel_version(), {});
  const std::string identity = IdentityOf(key);
  key.set_kernel_version(std::move(version));
  const ReaderLock lock(mutex_);
  const auto found = versions_by_key_.find(identity);
  if (found == versions_by_key_.end()) return {};
  const auto& versions = found->second;
  const auto* entry =
      key.kernel_version().empty()
          ? std::ranges::max_element(versions, {}, &Entry::measured_at_us)
          : std::ranges::find(versions, key.kernel_version(), &Entry::kernel_version);
  return entry == versions.end() ? std::string() : (*entry)->record;
}

std::vector<v1::Answer> RecordIndex::Page(size_t first, size_t count) const {
  std::vector<std::string> copies;
  {
    const ReaderLock lock(mutex_);
    for (size_t i = first; i < std::min(first + count, entries_.size()); ++i) {
      copies.push_back(entries_[i].record);
    }
  }
  std::vector<v1::Answer> records(copies.size());
  std::ranges::transform(copies, records.begin(), Parsed);
  return records;
}

size_t RecordIndex::size() const {
  const ReaderLock lock(mutex_);
  return entries_.size();
}

}  // namespace tiletune
