#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "workload/model/json_file.h"

namespace tiletune::workload {

// A model's config.json is parsed whole, so its size is limited. Real ones are far smaller.
inline constexpr size_t kMaxConfigBytes = size_t{16} << 20;

// The settings of a config.json's language model. A nested text_config takes the place of the top
// level, and inherits only what describes the whole checkpoint, such as its type.
class ModelConfig {
 public:
  explicit ModelConfig(JsonDocument document);

  // A setting, by a name or a path with dots, as it is in one layer; null if it is absent.
  const Json* Find(absl::string_view name, int64_t layer = -1) const;

  // The model_type of each level that has one, in lower case, from the innermost.
  const std::vector<std::string>& types() const { return types_; }
  // The names of the nested configurations that were not read, such as "vision_config".
  const std::vector<std::string>& sections() const { return sections_; }

 private:
  void AddLayerSettings();

  JsonDocument document_;
  absl::flat_hash_map<absl::string_view, const Json*> settings_;
  absl::flat_hash_map<std::pair<int64_t, absl::string_view>, const Json*> layer_settings_;
  // The paths that were looked up. A search of an object is linear, and each layer would repeat it.
  mutable absl::flat_hash_map<std::string, const Json*> paths_;
  std::vector<std::string> types_;
  std::vector<std::string> sections_;
};

}  // namespace tiletune::workload
