#include "workload/model/config.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace tiletune::workload {
namespace {

using Names = std::initializer_list<absl::string_view>;

bool IsOneOf(absl::string_view name, Names names) { return std::ranges::count(names, name) > 0; }

// The most sections that are named, so that the notes do not grow with the file.
constexpr size_t kMostSections = 20;

}  // namespace

ModelConfig::ModelConfig(JsonDocument document) : document_(std::move(document)) {
  for (const Json* level = document_.get(); level != nullptr;) {
    absl::erase_if(settings_, [](const auto& setting) {
      return setting.second->IsNull() ||
             !IsOneOf(setting.first,
                      {"dtype", "torch_dtype", "architectures", "quantization_config", "quantize"});
    });
    const Json* inner = nullptr;
    for (const auto& [key, value] : level->GetObject()) {
      const absl::string_view name = TextOf(&key);
      if (value.IsObject() && IsOneOf(name, {"text_config", "llm_config", "language_config",
                                             "thinker_config", "decoder"})) {
        inner = &value;
      } else if (value.IsObject() && sections_.size() < kMostSections &&
                 (absl::EndsWith(name, "_config") || name == "encoder") &&
                 !IsOneOf(name, {"quantization_config", "per_layer_config", "linear_attn_config",
                                 "attn_config"})) {
        sections_.emplace_back(name);
      }
      // The outermost level knows the head, and a null must not hide what an outer level says.
      if (name == "architectures" || value.IsNull()) {
        settings_.try_emplace(name, &value);
      } else {
        settings_[name] = &value;
      }
    }
    if (const absl::string_view type = TextOf(Find("model_type")); !type.empty()) {
      types_.insert(types_.begin(), absl::AsciiStrToLower(type));
    }
    level = inner;
  }
  AddLayerSettings();
}

void ModelConfig::AddLayerSettings() {
  const Json* layers = Find("per_layer_config");
  if (layers == nullptr || !layers->IsObject()) return;
  for (const auto& [number, settings] : layers->GetObject()) {
    int64_t layer = 0;
    if (!settings.IsObject() || !absl::SimpleAtoi(TextOf(&number), &layer)) continue;
    for (const auto& [key, value] : settings.GetObject()) {
      layer_settings_[{layer, TextOf(&key)}] = &value;
    }
  }
}

const Json* ModelConfig::Find(absl::string_view name, int64_t layer) const {
  if (const auto own = layer_settings_.find(std::pair(layer, name)); own != layer_settings_.end()) {
    return own->second;
  }
  const std::pair<absl::string_view, absl::string_view> path =
      absl::StrSplit(name, absl::MaxSplits('.', 1));
  const auto found = settings_.find(path.first);
  if (found == settings_.end()) return nullptr;
  if (path.second.empty()) return found->second;
  const auto [known, is_new] = paths_.try_emplace(name);
  if (is_new) known->second = Member(found->second, path.second);
  return known->second;
}

}  // namespace tiletune::workload
