#include "workload/model/quantisation.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "re2/re2.h"

namespace tiletune::workload {
namespace {

// A description has a line for each tensor. That of a model with 100,000 experts has about 50 MiB.
constexpr size_t kMaxDescriptionBytes = size_t{128} << 20;
// Each pattern is tried on each module, so their number is limited. Real models have a few.
constexpr size_t kMostPatterns = 256;
constexpr size_t kLongestSchemeName = 40;

// A module's name as families.toml spells it, whatever the checkpoint calls the model and experts.
std::string UsualName(absl::string_view module) {
  const size_t layers = module.find("layers.");
  const bool is_of_tower = absl::StrContains(module, "vis") || absl::StrContains(module, "audio");
  if (layers == absl::string_view::npos || is_of_tower) return std::string(module);
  return "model." +
         absl::StrReplaceAll(module.substr(layers), {{"block_sparse_moe", "mlp"},
                                                     {"feed_forward", "mlp"},
                                                     {"shared_expert.", "shared_experts."},
                                                     {".w1", ".gate_proj"},
                                                     {".w2", ".down_proj"},
                                                     {".w3", ".up_proj"}});
}

// The names that a module of families.toml may have in a model's own code.
std::vector<std::string> SpellingsOf(const std::string& module) {
  const std::string fused = absl::StrReplaceAll(module, {{".q_proj", ".qkv_proj"},
                                                         {".k_proj", ".qkv_proj"},
                                                         {".v_proj", ".qkv_proj"},
                                                         {".gate_proj", ".gate_up_proj"},
                                                         {".up_proj", ".gate_up_proj"}});
  return {module, fused, "language_model." + module,
          absl::StrReplaceAll(module, {{"model.layers", "model.language_model.layers"}}),
          absl::StrReplaceAll(module, {{".up_proj", ".fc1"}, {".down_proj", ".fc2"}})};
}

bool IsRouterOrLogits(absl::string_view module) {
  return absl::EndsWith(module, ".gate") || absl::EndsWith(module, "lm_head");
}

}  // namespace

Quantisation::Described Quantisation::Named(absl::string_view name) {
  const std::string scheme = absl::AsciiStrToUpper(name);
  if (scheme == "FLOAT") return {};
  if (scheme == "W8A8") return {.scheme = {.scales = v1::SCALES_CHANNEL}};
  if (scheme == "W8A8_DYNAMIC") return {.scheme = {.scales = v1::SCALES_CHANNEL_TOKEN}};
  return {.other = Excerpt(scheme, kLongestSchemeName)};
}

Quantisation::Described Quantisation::OfGroup(const Json& group) {
  const auto is_int8 = [&](const std::string& part) {
    const Json* bits = Member(&group, part + ".num_bits");
    const absl::string_view strategy = TextOf(Member(&group, part + ".strategy"));
    return bits != nullptr && bits->IsInt() && bits->GetInt() == 8 &&
           TextOf(Member(&group, part + ".type")) != "float" &&
           !absl::StrContains(strategy, "group") && strategy != "block";
  };
  if (!is_int8("weights") || !is_int8("input_activations")) return {.other = "compressed-tensors"};
  const bool per_token = TextOf(Member(&group, "input_activations.strategy")) == "token";
  return {.scheme = {.scales = per_token ? v1::SCALES_CHANNEL_TOKEN : v1::SCALES_CHANNEL}};
}

void Quantisation::AddDescription(const Json& description) {
  for (const auto& [key, value] : description.GetObject()) {
    if (absl::string_view module = TextOf(&key); absl::ConsumeSuffix(&module, ".weight")) {
      modules_[module] = Named(TextOf(&value));
    }
  }
  for (const auto& [key, value] : description.GetObject()) {
    absl::string_view module = TextOf(&key);
    if (!absl::ConsumeSuffix(&module, ".quant_bias") || !modules_.contains(module)) continue;
    Scheme& scheme = modules_[module].scheme;
    scheme.has_int_bias = scheme.scales == v1::SCALES_CHANNEL;
  }
  for (const auto& [key, value] : description.GetObject()) {
    if (absl::string_view module = TextOf(&key); absl::ConsumeSuffix(&module, ".weight")) {
      modules_.try_emplace(UsualName(module), Described(modules_[module]));
    }
  }
}

absl::Status Quantisation::AddRules(const Json* targets, Described described) {
  if (targets == nullptr || !targets->IsArray()) return absl::OkStatus();
  for (const Json& item : targets->GetArray()) {
    absl::string_view target = TextOf(&item);
    described.entry = std::string(target);
    if (target != "Linear" && !absl::StrContains(target, "lm_head")) unmatched_.emplace(target);
    if (target == "Linear") {
      if (!projections_) projections_ = described;
    } else if (!absl::ConsumePrefix(&target, "re:")) {
      modules_.try_emplace(target, described);
      modules_.try_emplace(UsualName(target), described);
    } else {
      auto pattern = std::make_shared<RE2>(absl::StrCat("^(?:", target, ")"), RE2::Quiet);
      if (!pattern->ok()) {
        return absl::InvalidArgumentError(
            "quantization_config has a pattern that cannot be read: " + pattern->error());
      }
      if (rules_.size() == kMostPatterns) {
        return absl::ResourceExhaustedError(
            absl::StrCat("quantization_config has more than ", kMostPatterns, " patterns"));
      }
      rules_.push_back({.pattern = std::move(pattern), .described = described});
    }
  }
  return absl::OkStatus();
}

absl::Status Quantisation::AddGroups(const Json& settings) {
  TT_RETURN_IF_ERROR(AddRules(Member(&settings, "ignore"), {}));
  for (const auto& [name, group] : Member(&settings, "config_groups")->GetObject()) {
    TT_RETURN_IF_ERROR(AddRules(Member(&group, "targets"), OfGroup(group)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Quantisation> Quantisation::Read(const ModelConfig& config,
                                                const std::string& folder, Builder& builder) {
  Quantisation quantisation(builder);
  const Json* settings = config.Find("quantization_config");
  const Json* groups = Member(settings, "config_groups");
  const absl::string_view everything = TextOf(config.Find("quantize"));
  // The vendor's tool puts the scheme into the file's name, in its older releases.
  for (const std::string& suffix : {std::string(), "_" + absl::AsciiStrToLower(everything)}) {
    const std::string path = absl::StrCat(folder, "/quant_model_description", suffix, ".json");
    if (std::error_code ignored; folder.empty() || !std::filesystem::exists(path, ignored))
      continue;
    TT_ASSIGN_OR_RETURN(const JsonDocument description, ReadJsonObject(path, kMaxDescriptionBytes));
    quantisation.AddDescription(*description);
    quantisation.is_complete_ = true;
    return quantisation;
  }
  if (groups != nullptr && groups->IsObject()) {
    TT_RETURN_IF_ERROR(quantisation.AddGroups(*settings));
  } else if (!everything.empty()) {
    quantisation.projections_ = Named(everything);
    builder.Note("assumed: `quantize` holds for all projections, as no description lists them");
  } else if (settings != nullptr && settings->IsObject()) {
    builder.Note("not modelled: quantization_config; the shapes have the type of the activations");
  }
  return quantisation;
}

Quantisation::Described Quantisation::Find(const std::string& module) const {
  for (const std::string& name : SpellingsOf(module)) {
    if (const auto found = modules_.find(name); found != modules_.end()) return found->second;
    for (const Rule& rule : rules_) {
      if (RE2::PartialMatch(name, *rule.pattern)) return rule.described;
    }
  }
  if (IsRouterOrLogits(module)) return {};
  if (is_complete_) {
    builder_->Note("assumed: layers that the description does not name are not quantised");
  }
  return projections_.value_or(Described());
}

bool Quantisation::HasFourBits(const std::string& module) const {
  return absl::StartsWith(Find(module).other, "W4");
}

void Quantisation::NoteUnmatched() const {
  if (unmatched_.empty()) return;
  builder_->Note(
      absl::StrCat("assumed: ", unmatched_.size(), " of quantization_config's names, such as ",
                   Excerpt(*unmatched_.begin()),
                   ", are of none of these layers; the checkpoint's folder tells exactly"));
}

Scheme Quantisation::Of(const std::string& module) const {
  const Described described = Find(module);
  unmatched_.erase(described.entry);
  if (!described.other.empty()) {
    builder_->Note(
        absl::StrCat("not modelled: the quantisation ", described.other,
                     ", which is not W8A8; the shapes have the type of the activations"));
  }
  return described.scheme;
}

}  // namespace tiletune::workload
