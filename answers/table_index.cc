#include "answers/table_index.h"

#include <algorithm>

#include "answers/admission.h"
#include "ops/key.h"
#include "ops/operator.h"

namespace tiletune {

void TableIndex::Replace(const LayerTables& layer) {
  std::vector<Entry> entries;
  entries.reserve(layer.tables.size());
  for (const v1::Answer& table : layer.tables)
    entries.push_back(std::make_shared<const v1::Answer>(table));
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) { return Precedes(*a, *b); });
  v1::Query versionless = layer.key;
  versionless.clear_kernel_version();
  const std::string identity = IdentityOf(versionless);

  const WriterLock lock(mutex_);
  auto& versions = layers_[identity];
  versions[layer.key.kernel_version()] = std::move(entries);
  if (layer.tables.empty()) versions.erase(layer.key.kernel_version());
  if (versions.empty()) layers_.erase(identity);
}

std::vector<TableIndex::Entry> TableIndex::Of(const Layer& layer,
                                              const std::string& kernel_version) const {
  const std::string identity = layer.Identity();
  const ReaderLock lock(mutex_);
  const auto found = layers_.find(identity);
  if (found == layers_.end()) return {};
  const auto& versions = found->second;
  const auto made_at = [](const auto& version) {
    return version.second.front()->provenance().time().seconds();
  };
  const auto version = kernel_version.empty() ? std::ranges::max_element(versions, {}, made_at)
                                              : versions.find(kernel_version);
  return version == versions.end() ? std::vector<Entry>() : version->second;
}

TableIndex::Entry TableIndex::Covering(const v1::Query& key) const {
  if (const ReaderLock lock(mutex_); layers_.empty()) return nullptr;
  for (const Layer& layer : Layer::AllOf(key)) {
    for (const Entry& entry : Of(layer, key.kernel_version())) {
      if (RowOf(entry->table(), layer.size()) != nullptr) return entry;
    }
  }
  return nullptr;
}

std::vector<TableIndex::Entry> TableIndex::All() const {
  std::vector<Entry> all;
  const ReaderLock lock(mutex_);
  for (const auto& [layer, versions] : layers_) {
    for (const auto& [version, entries] : versions)
      all.insert(all.end(), entries.begin(), entries.end());
  }
  return all;
}

}  // namespace tiletune
