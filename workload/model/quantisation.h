// Which of a model's linear layers are quantised, and how.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "workload/builder.h"
#include "workload/model/config.h"

namespace re2 {
class RE2;
}

namespace tiletune::workload {

struct Scheme {
  // Set for W8A8: int8 weights and activations, with these scales.
  std::optional<v1::Scales> scales;
  // Whether the layer's zero point is folded into an int32 bias, which it then always has.
  bool has_int_bias = false;

  bool operator==(const Scheme&) const = default;
};

class Quantisation {
 public:
  // Reads the quant_model_description.json in `folder`, or else the configuration's
  // quantization_config or `quantize`.
  static absl::StatusOr<Quantisation> Read(const ModelConfig& config, const std::string& folder,
                                           Builder& builder);

  // The scheme of a module such as "model.layers.0.mlp.up_proj". A module of a scheme that is not
  // W8A8 is noted, and taken for unquantised.
  Scheme Of(const std::string& module) const;
  // Whether a module's weights are described as 4 bits each, so that a byte holds two.
  bool HasFourBits(const std::string& module) const;
  // Notes the targets and ignored names that no module given to Of has matched.
  void NoteUnmatched() const;

 private:
  // A scheme, or the name of one that is not modelled.
  struct Described {
    Scheme scheme;
    std::string other;
    std::string entry;  // The target or ignored name that says so.
  };
  // The scheme of the modules whose names match a pattern of compressed-tensors.
  struct Rule {
    std::shared_ptr<const re2::RE2> pattern;
    Described described;
  };

  explicit Quantisation(Builder& builder) : builder_(&builder) {}

  static Described Named(absl::string_view name);
  static Described OfGroup(const Json& group);
  void AddDescription(const Json& description);
  absl::Status AddRules(const Json* targets, Described described);
  absl::Status AddGroups(const Json& settings);
  Described Find(const std::string& module) const;

  Builder* builder_;
  absl::flat_hash_map<std::string, Described> modules_;
  bool is_complete_ = false;  // Whether `modules_` should have every module.
  std::vector<Rule> rules_;
  mutable std::set<std::string> unmatched_;
  std::optional<Described> projections_;  // Of all layers but the routers and the logits.
};

}  // namespace tiletune::workload
