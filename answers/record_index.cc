#include "answers/record_index.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/fingerprint.h"
#include "google/protobuf/util/time_util.h"
#include "ops/key.h"
#include "ops/provisional.h"

namespace tiletune {
namespace {

v1::Answer Parsed(const std::string& bytes) {
  v1::Answer record;
  // Parsing cannot fail, because RecordIndex::Put serialised the bytes.
  std::ignore = record.ParseFromString(bytes);
  return record;
}

std::string VersionlessIdentityOf(v1::Query key) {
  key.clear_kernel_version();
  return IdentityOf(key);
}

}  // namespace

void RecordIndex::Put(const v1::Answer& record) { Insert(record, ++last_serial_); }

void RecordIndex::Insert(const v1::Answer& record, uint64_t serial) {
  const std::string identity = VersionlessIdentityOf(KeyOf(record));
  Entry entry = {.kernel_version = record.kernel_version(),
                 .measured_at_us = google::protobuf::util::TimeUtil::TimestampToMicroseconds(
                     record.provenance().time()),
                 .record = record.SerializeAsString()};

  const WriterLock lock(mutex_);
  auto& versions = versions_by_key_[identity];
  const auto* same = std::ranges::find(versions, entry.kernel_version, &Entry::kernel_version);
  entry.position = same != versions.end() ? (*same)->position : entries_.size();
  entry.serial = same != versions.end() ? (*same)->serial : serial;
  if (record.tiling().has_knobs()) {
    int64_t& latest = knob_kernels_[record.kernel()][entry.kernel_version];
    latest = std::max(latest, entry.measured_at_us);
  }
  if (same == versions.end()) {
    versions.push_back(&entries_.emplace_back(std::move(entry)));
    ++size_;
    return OfferToNeighbours(record, entries_.back());
  }
  // A replacement that ranks lower no longer stands for the records that its forerunner hid.
  const bool steps_down = IsProvisional(record) || entry.measured_at_us < (*same)->measured_at_us;
  **same = std::move(entry);
  if (steps_down) {
    for (const size_t hidden : neighbours_.Remove(KeyOf(record), (*same)->position))
      OfferAgain(hidden);
  }
  OfferToNeighbours(record, **same);
}

// No problem borrows from a provisional record, since its tiling was never shown to be good.
void RecordIndex::OfferToNeighbours(const v1::Answer& record, const Entry& entry) {
  if (IsProvisional(record)) return;
  const v1::Query key = KeyOf(record);
  neighbours_.Add(key, entry.position, {entry.measured_at_us, Fingerprint(IdentityOf(key))});
}

void RecordIndex::OfferAgain(size_t position) {
  const Entry& entry = entries_[position];
  if (!entry.record.empty()) OfferToNeighbours(Parsed(entry.record), entry);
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

void RecordIndex::Remove(const std::vector<v1::Query>& keys) {
  std::set<size_t> uncovered;
  for (const v1::Query& key : keys) {
    const std::string identity = VersionlessIdentityOf(key);
    const WriterLock lock(mutex_);
    const auto found = versions_by_key_.find(identity);
    if (found == versions_by_key_.end()) continue;
    auto& versions = found->second;
    const auto* entry = std::ranges::find(versions, key.kernel_version(), &Entry::kernel_version);
    if (entry == versions.end()) continue;
    for (const size_t hidden : neighbours_.Remove(key, (*entry)->position))
      uncovered.insert(hidden);
    std::string().swap((*entry)->record);
    --size_;
    versions.erase(entry);
    if (versions.empty()) versions_by_key_.erase(found);
  }
  for (const size_t position : uncovered) {
    const WriterLock lock(mutex_);
    OfferAgain(position);
  }
  Compact();
}

// Once most entries are of removed records, a second index is built from the rest, so that lookups
// wait only for the swap. The removals that led to it pay for that work.
void RecordIndex::Compact() {
  RecordIndex rest;
  {
    const ReaderLock lock(mutex_);
    if (entries_.size() <= 2 * size_) return;
    for (const Entry& entry : entries_) {
      if (!entry.record.empty()) rest.Insert(Parsed(entry.record), entry.serial);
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

std::vector<v1::Answer> RecordIndex::Page(uint64_t& cursor, size_t count) const {
  std::vector<std::string> copies;
  {
    const ReaderLock lock(mutex_);
    for (auto entry = std::ranges::upper_bound(entries_, cursor, {}, &Entry::serial);
         entry != entries_.end() && copies.size() < count; ++entry) {
      if (!entry->record.empty()) copies.push_back(entry->record);
      cursor = entry->serial;
    }
  }
  std::vector<v1::Answer> records(copies.size());
  std::ranges::transform(copies, records.begin(), Parsed);
  return records;
}

std::vector<std::string> RecordIndex::KnobVersions(const std::string& kernel) const {
  constexpr size_t kMostVersions = 1024;
  const ReaderLock lock(mutex_);
  const auto found = knob_kernels_.find(kernel);
  if (found == knob_kernels_.end()) return {};
  std::vector<std::pair<int64_t, std::string>> dated;
  for (const auto& [version, time_us] : found->second) dated.emplace_back(time_us, version);
  std::ranges::sort(dated, std::greater());
  std::vector<std::string> versions(std::min(dated.size(), kMostVersions));
  for (size_t i = 0; i < versions.size(); ++i) versions[i] = std::move(dated[i].second);
  return versions;
}

size_t RecordIndex::size() const {
  const ReaderLock lock(mutex_);
  return size_;
}

}  // namespace tiletune
