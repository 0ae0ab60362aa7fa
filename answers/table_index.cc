#include "answers/table_index.h"

#include <algorithm>

#include "ops/operator.h"

namespace tiletune {
namespace {

std::string LayerIdentityOf(const v1::Answer& table) {
  const std::optional<Layer> layer = Layer::Of(table);
  return layer ? layer->Identity() : "";
}

void DropVersion(std::vector<TableIndex::Holder>& versions, const v1::Answer& table) {
  std::erase_if(versions,
                [&](const auto& held) { return held->kernel_version() == table.kernel_version(); });
}

}  // namespace

void TableIndex::Put(const v1::Answer& table) {
  Holder holder = std::make_shared<const v1::Answer>(table);
  const WriterLock lock(mutex_);
  std::vector<Holder>& versions = layers_[LayerIdentityOf(table)];
  DropVersion(versions, table);
  versions.push_back(std::move(holder));
  std::ranges::stable_sort(versions, std::greater(),
                           [](const Holder& held) { return held->provenance().time().seconds(); });
}

void TableIndex::Remove(const v1::Answer& table) {
  const WriterLock lock(mutex_);
  const auto layer = layers_.find(LayerIdentityOf(table));
  if (layer == layers_.end()) return;
  DropVersion(layer->second, table);
  if (layer->second.empty()) layers_.erase(layer);
}

TableIndex::Holder TableIndex::Find(const Layer& layer, const std::string& kernel_version) const {
  const std::string identity = layer.Identity();
  const ReaderLock lock(mutex_);
  const auto found = layers_.find(identity);
  if (found == layers_.end()) return nullptr;
  for (const Holder& held : found->second) {
    if (kernel_version.empty() || held->kernel_version() == kernel_version) return held;
  }
  return nullptr;
}

TableIndex::Holder TableIndex::Covering(const v1::Query& key) const {
  if (const ReaderLock lock(mutex_); layers_.empty()) return nullptr;
  const size_t sizes = OperatorOf(key.problem()).TableSizesOf(key.problem()).size();
  for (size_t index = 0; index < sizes; ++index) {
    const Layer layer(key, index);
    Holder held = Find(layer, key.kernel_version());
    if (held != nullptr && RowOf(held->table(), layer.size()) != nullptr) return held;
  }
  return nullptr;
}

std::vector<TableIndex::Holder> TableIndex::All() const {
  std::vector<Holder> all;
  const ReaderLock lock(mutex_);
  for (const auto& [layer, versions] : layers_)
    all.insert(all.end(), versions.begin(), versions.end());
  return all;
}

}  // namespace tiletune
