#include "ops/layers.h"

#include <algorithm>
#include <limits>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "ops/operator.h"

namespace tiletune {
namespace {

// Groups the keys that are left by their size at `index`, and takes those that have company.
void GroupAlong(const std::vector<v1::Query>& keys, size_t index, absl::string_view cover,
                std::vector<bool>& taken, std::vector<KeyGroup>& groups) {
  std::map<std::string, KeyGroup> layers;
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::vector<TableSize> sizes =
        OperatorOf(keys[i].problem()).TableSizesOf(keys[i].problem());
    if (taken[i] || index >= sizes.size() ||
        !(cover == kAutomaticCover ? sizes[index].varies : cover == sizes[index].name))
      continue;
    const Layer layer(keys[i], index);
    KeyGroup& group = layers[layer.Identity() + keys[i].kernel_version()];
    if (!group.layer) group = {.layer = layer, .least = layer.size(), .greatest = layer.size()};
    group.least = std::min(group.least, layer.size());
    group.greatest = std::max(group.greatest, layer.size());
    group.members.push_back(i);
  }
  for (auto& [identity, group] : layers) {
    if (group.least == group.greatest) continue;
    for (const size_t member : group.members) taken[member] = true;
    groups.push_back(std::move(group));
  }
}

}  // namespace

absl::StatusOr<std::vector<KeyGroup>> GroupIntoLayers(const std::vector<v1::Query>& keys,
                                                      absl::string_view cover) {
  size_t most_sizes = 0;
  bool is_known = cover == kAutomaticCover || keys.empty();
  for (const v1::Query& key : keys) {
    const std::vector<TableSize> sizes = OperatorOf(key.problem()).TableSizesOf(key.problem());
    most_sizes = std::max(most_sizes, sizes.size());
    is_known = is_known || std::ranges::count(sizes, cover, &TableSize::name) > 0;
  }
  if (!is_known)
    return absl::InvalidArgumentError(
        absl::StrCat("cover: no problem has a size called \"", Excerpt(cover), "\""));
  std::vector<KeyGroup> groups;
  std::vector<bool> taken(keys.size());
  for (size_t index = 0; index < most_sizes; ++index) GroupAlong(keys, index, cover, taken, groups);
  for (const KeyGroup& group : groups) {
    if (group.greatest - group.least >= kMostTableSizes ||
        group.greatest > std::numeric_limits<int32_t>::max()) {
      return absl::InvalidArgumentError(
          absl::StrCat("cover: a layer runs from ", group.least, " to ", group.greatest,
                       ", but a table spans at most ", kMostTableSizes, " sizes, all below 2^31"));
    }
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!taken[i]) groups.push_back({.members = {i}});
  }
  return groups;
}

}  // namespace tiletune
