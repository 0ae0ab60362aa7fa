// Takes a model's linear layers from the tensors of its checkpoint.
#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "workload/model/layers.h"
#include "workload/model/module_names.h"
#include "workload/model/safetensors.h"
#include "workload/readers.h"

namespace tiletune::workload {
namespace {

std::optional<v1::Dtype> FloatType(const Tensor& tensor) {
  if (tensor.type == "F32") return v1::DTYPE_F32;
  if (tensor.type == "F16") return v1::DTYPE_F16;
  if (tensor.type == "BF16") return v1::DTYPE_BF16;
  return std::nullopt;
}

// The type of the largest tensor of floats.
std::optional<v1::Dtype> UsualType(const Tensors& tensors) {
  std::optional<v1::Dtype> usual;
  double most = 0;
  for (const auto& [name, tensor] : tensors) {
    double elements = 1;
    for (const int64_t size : tensor.shape) elements *= static_cast<double>(size);
    if (FloatType(tensor) && elements > most) {
      most = elements;
      usual = FloatType(tensor);
    }
  }
  return usual;
}

std::string ParentOf(absl::string_view module) {
  const size_t dot = module.rfind('.');
  return std::string(module.substr(0, dot == absl::string_view::npos ? 0 : dot));
}

// Tied logits keep their bias under the name of the head around them.
bool IsLogitsBias(absl::string_view name, const Tensor& tensor) {
  return tensor.shape.size() == 1 && absl::EndsWith(name, ".bias") &&
         (absl::StrContains(name, "predictions") || RoleOf(ParentOf(name)) == Role::kLogits);
}

class Checkpoint {
 public:
  Checkpoint(const Tensors& tensors, const ModelConfig& config, const Quantisation& quantisation,
             v1::Dtype dtype, Builder& builder)
      : tensors_(tensors),
        config_(config),
        quantisation_(quantisation),
        dtype_(dtype),
        builder_(builder),
        family_(config),
        projections_(builder) {}

  absl::Status Run() {
    for (const auto& [name, tensor] : tensors_) {
      if (const std::optional<std::string> list = ExpertListOf(name)) {
        experts_[*list].insert(name.substr(0, name.find('.', list->size() + 1)));
      }
      if (IsLogitsBias(name, tensor)) logits_biases_.insert(tensor.shape[0]);
    }
    for (const auto& [name, tensor] : tensors_) Classify(name, tensor);
    AddTiedLogits();
    for (auto& [parent, siblings] : layers_) {
      TT_RETURN_IF_ERROR(projections_.AddLayer(std::move(siblings)));
    }
    AddSoftmaxes();
    return projections_.Finish();
  }

 private:
  const Tensor* Find(const std::string& name) const {
    const auto found = tensors_.find(name);
    return found == tensors_.end() ? nullptr : &found->second;
  }

  void LeaveOut(absl::string_view name, absl::string_view reason) {
    builder_.NoteLeftOut(absl::StrCat(PatternOf(Excerpt(name)), ", ", reason));
  }

  void Classify(const std::string& name, const Tensor& tensor) {
    const std::vector<int64_t>& shape = tensor.shape;
    if (shape.size() < 2 || std::ranges::count(shape, 0) > 0) return;
    absl::string_view module = name;
    const bool is_weight = absl::ConsumeSuffix(&module, ".weight");
    if (absl::EndsWith(name, "qweight") || absl::EndsWith(name, "_packed") ||
        absl::EndsWith(name, "_blocks") || (is_weight && tensor.type == "U8") ||
        (is_weight && tensor.type == "I8" && quantisation_.HasFourBits(std::string(module)))) {
      LeaveOut(name,
               "whose weights are packed into fewer than 8 bits; config.json gives its sizes");
    } else if (shape.size() == 3 && IsStack(name, tensor) &&
               (is_weight || absl::EndsWith(name, "_proj"))) {
      AddStack(std::string(module), tensor);
    } else if (is_weight && shape.size() > 2) {
      if (shape.size() > 3 || shape[1] > 1) builder_.Note("left out: convolutions");
    } else if (shape.size() == 2 && absl::EndsWith(name, "in_proj_weight")) {
      AddLinear(name, tensor, Find(ParentOf(name) + ".in_proj_bias") != nullptr);
    } else if (is_weight) {
      AddMatrix(module, tensor);
    } else if (shape.back() > 1 && shape.end()[-2] > 1 && !IsAuxiliary(name)) {
      LeaveOut(name, "whose name does not tell how it is used");
    }
  }

  // A module's weight of two dimensions is a linear layer's, unless it is an embedding's.
  void AddMatrix(absl::string_view module, const Tensor& tensor) {
    const bool has_bias = Find(absl::StrCat(module, ".bias")) != nullptr;
    if (IsVocabulary(module) && vocabulary_ == nullptr) vocabulary_ = &tensor;
    if (!has_bias && IsEmbedding(module)) return;
    if (IsUnused(module)) return LeaveOut(module, "a head that the architecture does not run");
    AddLinear(std::string(module), tensor, has_bias);
  }

  bool IsStack(absl::string_view name, const Tensor& tensor) {
    return absl::StrContains(name, "expert") || absl::StrContains(name, "moe") ||
           (!absl::StrContains(name, "conv") &&
            family_.Holds(absl::StrCat("Experts == ", tensor.shape[0])));
  }

  // Whether a module is of a head that the checkpoint was trained with, but its architecture lacks.
  bool IsUnused(absl::string_view module) {
    const auto has = [&](absl::string_view part) { return absl::StrContains(module, part); };
    if (!family_.Holds("Architecture")) return false;
    if (has("seq_relationship")) {
      return !family_.Holds("'PreTraining' in Architecture or 'NextSentence' in Architecture");
    }
    if (has("pooler")) {
      return family_.Holds(
          "'LM' in Architecture and not 'Model' in Architecture or 'TokenClass' in Architecture or "
          "'QuestionAnswering' in Architecture or 'ImageClass' in Architecture or "
          "'Roberta' in Architecture and 'SequenceClass' in Architecture");
    }
    return (RoleOf(module) == Role::kLogits || has("cls.predictions") || has("lm_head")) &&
           !family_.Holds("HasLogits");
  }

  // The experts of a layer in one tensor, as [E, N, K] or as [E, K, N].
  void AddStack(const std::string& module, const Tensor& tensor) {
    const bool takes_width = RoleOf(module) != Role::kNarrowing;
    const auto is_width = [&](int64_t size) {
      return family_.Holds(absl::StrCat("Width == ", size));
    };
    const bool is_k_by_n = is_width(tensor.shape[1]) != is_width(tensor.shape[2])
                               ? is_width(tensor.shape[1]) == takes_width
                               : family_.Holds("model_type in 'gpt_oss llama4_text aria_text'");
    Projection projection = {.k = tensor.shape[is_k_by_n ? 1 : 2],
                             .n = tensor.shape[is_k_by_n ? 2 : 1],
                             .bias = Find(module + "_bias") != nullptr,
                             .trans_b = !is_k_by_n,
                             .experts = tensor.shape[0]};
    Add(module, tensor, std::move(projection));
  }

  void AddLinear(const std::string& module, const Tensor& tensor, bool has_bias) {
    const bool is_logits = RoleOf(module) == Role::kLogits;
    // GPT-2 stores the weights of its layers [K, N], but not those of its heads.
    const bool is_k_by_n =
        family_.Holds("StoresKByN") && absl::StrContains(module, "h.") && !is_logits;
    Projection projection = {
        .k = tensor.shape[is_k_by_n ? 0 : 1],
        .n = tensor.shape[is_k_by_n ? 1 : 0],
        .bias = has_bias || (is_logits && logits_biases_.contains(tensor.shape[0])),
        .trans_b = !is_k_by_n};
    if (const std::optional<std::string> list = ExpertListOf(module)) {
      projection.experts = std::ssize(experts_[*list]);
      projection.calls = 1 / static_cast<double>(projection.experts);
    }
    Add(module, tensor, std::move(projection));
  }

  void AddTiedLogits() {
    if (logits_ > 0 || vocabulary_ == nullptr || !family_.Holds("HasLogits")) return;
    if (!family_.Holds("Architecture")) {
      builder_.Note("assumed: logits that are tied to the embedding, as no architecture is given");
    }
    AddLinear("lm_head", *vocabulary_, false);
  }

  Scheme SchemeOf(const std::string& module, const Tensor& tensor) {
    if (FloatType(tensor)) return {};
    const Scheme scheme = tensor.type == "I8" ? quantisation_.Of(module) : Scheme();
    if (!scheme.scales) {
      builder_.Note(
          absl::StrCat("not modelled: weights in ", Excerpt(tensor.type),
                       " that are not W8A8; the shapes have the type of the activations"));
    }
    return scheme;
  }

  void Add(const std::string& module, const Tensor& tensor, Projection projection) {
    // The first Qwen's w2 widens, and its c_proj does what others' w2 does.
    const bool is_up =
        absl::EndsWith(module, ".w2") && Find(ParentOf(module) + ".c_proj.weight") != nullptr;
    const Role role = is_up ? Role::kGateOrUp : RoleOf(module);
    if (absl::StrContains(module, "shared_head") || absl::StartsWith(module, "mtp."))
      builder_.Note("assumed: the layers for multi-token prediction run");
    projection.name = PatternOf(Excerpt(module));
    projection.dtype = dtype_;
    projection.scheme = SchemeOf(module, tensor);
    projection.is_logits = role == Role::kLogits;
    if (projection.is_logits) logits_ = projection.n;
    if (projection.experts > 1) projection.chosen = ChosenExperts();
    projection.is_pooler = builder_.options().as_pytorch && absl::StrContains(module, "pooler");
    const bool is_cross = IsCrossAttention(module);
    if (is_cross || (IsTowerOrPooler(module) && !projection.is_pooler))
      projections_.NoteOtherTokens();
    if (role == Role::kKeyOrValue || (role == Role::kQuery && !is_cross)) {
      projection.fused_name = ParentOf(projection.name) + (is_cross ? ".kv" : ".qkv");
    } else if (role == Role::kGateOrUp && !absl::StrContains(module, "attn")) {
      projection.fused_name = ParentOf(projection.name) + ".gate_up";
    }
    std::vector<Projection>& siblings = layers_[ParentOf(module)];
    if (builder_.options().tensor_parallel > 1) SetSplit(module, role, projection, siblings);
    siblings.push_back(std::move(projection));
  }

  int64_t ChosenExperts() {
    if (!family_.Holds("Chosen > 1 or given(num_experts_per_tok)")) {
      builder_.Note("assumed: each token goes to one expert, as config.json says no more");
    }
    return family_.Size("Chosen");
  }

  // Says how tensor parallelism divides a projection. The keys and values of a fused one go to
  // `siblings`, since they may be copied where the queries are divided.
  void SetSplit(const std::string& module, Role role, Projection& projection,
                std::vector<Projection>& siblings) {
    if (role == Role::kOther) {
      builder_.Note(absl::StrCat("assumed: --tp does not divide ", projection.name));
    }
    if (role == Role::kOther || role == Role::kReplicated) return;
    const int64_t size = role == Role::kNarrowing ? projection.k : projection.n;
    if (absl::StrContains(module, "vis") && size % builder_.options().tensor_parallel != 0) {
      return builder_.Note(absl::StrCat("assumed: --tp does not divide ", projection.name));
    }
    projection.split = role == Role::kNarrowing ? Split::kK : Split::kN;
    family_.GoTo(LayerOf(module));
    const auto has_n = [&](const char* formula) {
      return family_.Holds(absl::StrCat(formula, " == ", projection.n));
    };
    const auto divide_by = [&](const char* heads, Projection& part) {
      part.heads = family_.Size(heads);
      part.heads_source = family_.SourceOf(heads);
    };
    const auto split_off = [&](const char* formula, const char* heads) {
      projection.fused_name = projection.name;
      projection.is_always_fused = true;
      Projection& part = siblings.emplace_back(projection);
      part.n = family_.Size(formula);
      divide_by(heads, part);
      projection.n -= part.n;
    };
    if (role == Role::kQuery && has_n("Heads * Head") && !absl::StrContains(module, "vis")) {
      divide_by("Heads", projection);
    } else if (role == Role::kKeyOrValue &&
               (has_n("KeyHeads * Head") || has_n("KeyHeads * ValueHead"))) {
      divide_by("KeyHeads", projection);
    } else if (role == Role::kQkv && has_n("(Heads + 2 * KeyHeads) * Head")) {
      split_off("2 * KeyHeads * Head", "KeyHeads");
      divide_by("Heads", projection);
    } else if (role == Role::kWidening && family_.Holds("Mamba == 2") &&
               has_n("2 * MambaWidth + MambaHeads + 2 * MambaGroups * MambaState")) {
      split_off("2 * MambaGroups * MambaState", "MambaGroups");
    }
  }

  // Softmaxes have no weights, so all but that of the logits come from the configuration.
  void AddSoftmaxes() {
    if (logits_ > 0) projections_.AddSoftmax("logits", 1, logits_, dtype_);
    Family family(config_);
    const absl::StatusOr<int64_t> layers = CountLayers(family);
    if (!layers.ok() || family.Holds("Unverified")) {
      builder_.NoteLeftOut("the softmaxes of attention and routers, as the family is not known");
      return;
    }
    for (int64_t layer = 0; layer < *layers; ++layer) {
      family.GoTo(layer);
      AddSoftmaxesOfLayer(family, dtype_, builder_.options(), projections_);
    }
  }

  const Tensors& tensors_;
  const ModelConfig& config_;
  const Quantisation& quantisation_;
  v1::Dtype dtype_;
  Builder& builder_;
  Family family_;
  Projections projections_;
  // The names of the experts in each list, and the projections in each module.
  std::map<std::string, std::set<std::string>> experts_;
  std::map<std::string, std::vector<Projection>> layers_;
  std::set<int64_t> logits_biases_;  // Their lengths.
  const Tensor* vocabulary_ = nullptr;
  int64_t logits_ = 0;
};

}  // namespace

absl::Status ReadCheckpoint(const std::vector<std::string>& files, const std::string& folder,
                            Builder& builder) {
  TT_ASSIGN_OR_RETURN(const Tensors tensors, ReadTensors(files));
  const std::string path = folder + "/config.json";
  std::error_code ignored;
  const bool has_config = std::filesystem::exists(path, ignored);
  if (!has_config) builder.Note("assumed: weights lie [N, K], as there is no config.json");
  TT_ASSIGN_OR_RETURN(JsonDocument document,
                      has_config ? ReadJsonObject(path, kMaxConfigBytes) : ParseJsonObject("{}"));
  const ModelConfig config(std::move(document));
  TT_ASSIGN_OR_RETURN(const v1::Dtype dtype, TypeOfModel(config, UsualType(tensors), builder));
  TT_ASSIGN_OR_RETURN(const Quantisation quantisation, Quantisation::Read(config, folder, builder));
  return Checkpoint(tensors, config, quantisation, dtype, builder).Run();
}

}  // namespace tiletune::workload
