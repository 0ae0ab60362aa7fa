// Derives a transformer's layers from its config.json, by the formulas of its family.
#include "workload/model/layers.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "workload/readers.h"

namespace tiletune::workload {
namespace {

// The length of attention's softmax without --context. A model's own limit is a poor default,
// because most requests are far shorter.
constexpr int64_t kUsualContext = 2048;
// Far above any real model. The limit bounds the loop over layers for a mistaken configuration.
constexpr int64_t kMostLayers = 4096;
constexpr size_t kLongestLayerName = 100;

// A field of an entry of `projections`.
std::string Field(const Formulas& entry, const char* name, const char* otherwise = "") {
  const auto found = entry.find(name);
  return found == entry.end() ? otherwise : found->second;
}

constexpr const char* kExactSources =
    ". Exact sources are the checkpoint's folder, `python -m tiletune.torch shapes` and a "
    "profiler's trace";

class Model {
 public:
  Model(const ModelConfig& config, const Quantisation& quantisation, v1::Dtype dtype,
        Builder& builder)
      : config_(config),
        quantisation_(quantisation),
        dtype_(dtype),
        builder_(builder),
        family_(config),
        projections_(builder) {}

  absl::Status Run() {
    TT_ASSIGN_OR_RETURN(const int64_t layers, CountLayers(family_));
    std::map<std::string, int> left_out;
    for (int64_t layer = 0; layer < layers; ++layer) {
      family_.GoTo(layer);
      TT_RETURN_IF_ERROR(AddProjections(absl::StrCat("model.layers.", layer, ".")));
      AddSoftmaxesOfLayer(family_, dtype_, builder_.options(), projections_);
      if (const std::string kind = family_.Text("LeftOut"); !kind.empty()) {
        ++left_out[Excerpt(kind, kLongestLayerName)];
      }
    }
    TT_RETURN_IF_ERROR(AddProjections(""));
    if (family_.Holds("HasLogits")) {
      projections_.AddSoftmax("logits", 1, family_.Size("Vocabulary"), dtype_);
    }
    for (const auto& [kind, count] : left_out) {
      builder_.NoteLeftOut(absl::StrCat(count, " ", kind, count == 1 ? " layer" : " layers"));
    }
    NoteWhatIsLeftOut();
    NoteDoubts();
    quantisation_.NoteUnmatched();
    TT_RETURN_IF_ERROR(family_.status());
    return projections_.Finish();
  }

 private:
  // Adds the current layer's projections, or with no `prefix`, those that a model has once.
  absl::Status AddProjections(const std::string& prefix) {
    std::vector<Projection> layer;
    for (const Formulas& entry : ProjectionFormulas()) {
      if (entry.contains("once") == prefix.empty() && family_.Holds(Field(entry, "when"))) {
        layer.push_back(ProjectionOf(entry, prefix));
      }
    }
    TT_RETURN_IF_ERROR(family_.status());
    return projections_.AddLayer(std::move(layer));
  }

  Projection ProjectionOf(const Formulas& entry, const std::string& prefix) {
    const std::string name = Field(entry, "name");
    const std::string split = Field(entry, "split");
    Projection projection = {
        .name = name,
        .k = family_.Size(Field(entry, "k")),
        .n = family_.Size(Field(entry, "n")),
        .bias = family_.Holds(Field(entry, "bias", "0")),
        .trans_b = prefix.empty() || !family_.Holds("StoresKByN"),
        .dtype = dtype_,
        .scheme = quantisation_.Of(prefix + Field(entry, "module", name.c_str())),
        .calls = static_cast<double>(family_.Size(Field(entry, "calls", "1"))),
        .split = split == "n"   ? Split::kN
                 : split == "k" ? Split::kK
                                : Split::kNone,
        .fused_name = Field(entry, "fuse"),
        .is_always_fused = family_.Holds(Field(entry, "own", "0")),
        .is_logits = name == "logits"};
    if (entry.contains("heads")) {
      projection.heads = family_.Size(Field(entry, "heads"));
      projection.heads_source = family_.SourceOf(Field(entry, "heads"));
    }
    if (entry.contains("expert")) {
      projection.experts = family_.Size("Experts");
      projection.chosen = family_.Size("Chosen");
    }
    return projection;
  }

  void NoteWhatIsLeftOut() {
    for (const std::string& section : config_.sections()) {
      builder_.NoteLeftOut(Excerpt(section, kLongestLayerName));
    }
    if (config_.types().size() > 1 && config_.sections().empty()) {
      builder_.NoteLeftOut("any layers that the model has outside its text_config");
    }
    for (const auto& [formula, what] :
         {std::pair("index_n_heads", "the sparse attention's indexer (index_n_heads)"),
          {"num_nextn_predict_layers|mtp_num_hidden_layers", "multi-token prediction"},
          {"hidden_size_per_layer_input and not LayerInput", "per-layer inputs"},
          {"Unverified and attn_layer_period", "Mamba layers, which are counted as attention"},
          {"Unverified and is_encoder_decoder", "cross-attention"}}) {
      if (family_.Holds(formula)) builder_.NoteLeftOut(what);
    }
    if (family_.Holds("Architecture and not HasLogits")) {
      builder_.Note(
          absl::StrCat("no logits: ", Excerpt(family_.Text("Architecture"), kLongestLayerName),
                       " has none; any pooler or classifier is left out"));
    }
  }

  void NoteDoubts() {
    if (family_.Holds("Cross")) projections_.NoteOtherTokens();
    if (const std::string note = family_.Text("Note"); !note.empty()) builder_.Note(note);
    if (!family_.assumed().empty()) {
      builder_.Note("assumed: the defaults of transformers for " +
                    absl::StrJoin(family_.assumed(), ", "));
    }
    if (!family_.Holds("Unverified")) return;
    builder_.Note(absl::StrCat("unverified: ",
                               family_.type().empty() ? "a model without model_type"
                                                      : Excerpt(family_.type(), kLongestLayerName),
                               family_.is_listed()
                                   ? " has not been held against its own code"
                                   : " is of no known family, and is read as if it were like Llama",
                               kExactSources));
  }

  const ModelConfig& config_;
  const Quantisation& quantisation_;
  v1::Dtype dtype_;
  Builder& builder_;
  Family family_;
  Projections projections_;
};

}  // namespace

absl::StatusOr<int64_t> CountLayers(Family& family) {
  const int64_t layers = family.Size("Layers");
  TT_RETURN_IF_ERROR(family.status());
  if (layers > kMostLayers) {
    return absl::InvalidArgumentError(absl::StrCat("there are more than ", kMostLayers, " layers"));
  }
  return layers;
}

void AddSoftmaxesOfLayer(Family& family, v1::Dtype dtype, const WorkloadOptions& options,
                         Projections& projections) {
  const auto capped = [&](int64_t length, const char* term) {
    return family.Holds(absl::StrCat(term, " > 0")) ? std::min(length, family.Size(term)) : length;
  };
  if (family.Holds("Attends")) {
    const int64_t context = options.context ? *options.context : capped(kUsualContext, "Positions");
    projections.AddSoftmax("attention", family.Size("Heads"), capped(context, "Window"), dtype);
  }
  if (family.Holds("Sparse and RouterSoftmax")) {
    projections.AddSoftmax("router", 1, family.Size("RouterSoftmax"), dtype);
  }
}

absl::Status ReadModel(const std::string& json, const std::string& folder, Builder& builder) {
  TT_ASSIGN_OR_RETURN(JsonDocument document, ParseJsonObject(json));
  const ModelConfig config(std::move(document));
  if (config.Find("_class_name") != nullptr) {
    return absl::InvalidArgumentError(
        "the configurations of diffusers models (_class_name) are not supported; give the "
        "checkpoint's folder, or a profiler's trace");
  }
  TT_ASSIGN_OR_RETURN(const v1::Dtype dtype, TypeOfModel(config, std::nullopt, builder));
  TT_ASSIGN_OR_RETURN(const Quantisation quantisation, Quantisation::Read(config, folder, builder));
  absl::Status status = Model(config, quantisation, dtype, builder).Run();
  if (status.ok() || !Family(config).Holds("Unverified")) return status;
  return {status.code(),
          absl::StrCat(status.message(), ". The family is unverified", kExactSources)};
}

}  // namespace tiletune::workload
