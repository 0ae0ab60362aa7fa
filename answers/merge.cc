#include "answers/merge.h"

#include <algorithm>

#include "answers/admission.h"
#include "answers/tables.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/provisional.h"

namespace tiletune {

absl::Status Merge::Add(const v1::Answer& given, v1::ImportResponse& counts) {
  TT_ASSIGN_OR_RETURN(v1::Answer admitted, Admit(answers_.catalog(), given));
  const bool is_provisional = IsProvisional(admitted);
  const Effect effect = admitted.has_table() ? AddTable(admitted) : AddRecord(std::move(admitted));
  if (effect == Effect::kAdded) counts.set_added(counts.added() + 1);
  if (effect == Effect::kReplaced) counts.set_replaced(counts.replaced() + 1);
  if (effect == Effect::kNone) counts.set_kept(counts.kept() + 1);
  if (effect != Effect::kNone && is_provisional) counts.set_provisional(counts.provisional() + 1);
  return absl::OkStatus();
}

Merge::Effect Merge::AddRecord(v1::Answer record) {
  const v1::Query key = KeyOf(record);
  const std::string identity = IdentityOf(key);
  const auto earlier = positions_.find(identity);
  const std::optional<v1::Answer> held =
      earlier != positions_.end() ? records_[earlier->second] : answers_.records().Find(key);
  if (held && !Precedes(record, *held)) return Effect::kNone;
  positions_[identity] = records_.size();
  records_.push_back(std::move(record));
  return held ? Effect::kReplaced : Effect::kAdded;
}

Merge::Effect Merge::AddTable(const v1::Answer& table) {
  std::vector<v1::Answer>& tables = TablesBeside(table);
  const auto is_held = [&, bytes = StableBytesOf(table)] {
    return std::ranges::count(tables, bytes, StableBytesOf) > 0;
  };
  if (is_held()) return Effect::kNone;
  const size_t before = tables.size();
  tables.push_back(table);
  DropHiddenTables(tables);
  return !is_held() ? Effect::kNone : tables.size() > before ? Effect::kAdded : Effect::kReplaced;
}

void Merge::Remove(const v1::Answer& table) {
  const std::string bytes = StableBytesOf(table);
  std::erase_if(TablesBeside(table),
                [&](const v1::Answer& other) { return StableBytesOf(other) == bytes; });
}

std::vector<v1::Answer>& Merge::TablesBeside(const v1::Answer& table) {
  const v1::Query key = LayerKeyOf(table);
  const auto [place, is_new] = layers_.try_emplace(IdentityOf(key), LayerTables{.key = key});
  if (const std::optional<Layer> layer = Layer::Of(table); layer && is_new) {
    for (const TableIndex::Entry& held : answers_.tables().Of(*layer, table.kernel_version()))
      place->second.tables.push_back(*held);
  }
  return place->second.tables;
}

std::vector<LayerTables> Merge::layers() const {
  std::vector<LayerTables> layers;
  layers.reserve(layers_.size());
  for (const auto& [identity, layer] : layers_) layers.push_back(layer);
  return layers;
}

void Merge::ApplyTo(Answers& answers) const {
  for (const v1::Answer& record : records_) answers.Put(record);
  for (const auto& [identity, layer] : layers_) answers.Replace(layer);
}

}  // namespace tiletune
