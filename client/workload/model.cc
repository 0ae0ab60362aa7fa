// Derives the matmuls and softmaxes of one tensor-parallel rank of a transformer.
#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/arithmetic.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "client/workload/model_config.h"
#include "client/workload/readers.h"
#include "tiletune/words.h"

namespace tiletune::workload {
namespace {

// The length of attention's softmax without --context. A model's own limit is a poor default,
// because most requests are far shorter.
constexpr int64_t kUsualContext = 2048;
// Far above any real model. The limit bounds the loop over layers for a mistaken configuration.
constexpr int64_t kMostLayers = 4096;

class Model {
 public:
  Model(const ModelConfig& config, Builder& builder)
      : config_(config),
        builder_(builder),
        options_(builder.options()),
        type_(config.Text({"model_type"})),
        width_(config.Size({"hidden_size", "n_embd"})),
        heads_(config.Size({"num_attention_heads", "n_head"})),
        layers_(config.Size({"num_hidden_layers", "n_layer", "num_layers"})),
        gpt2_(type_ == "gpt2" || (type_.empty() && config.Has({"n_embd"}))),
        classic_(gpt2_ || absl::EndsWith(type_, "bert") || absl::EndsWith(type_, "berta")) {}

  absl::Status Run() {
    if (layers_ > kMostLayers) {
      return absl::InvalidArgumentError(
          absl::StrCat("there are more than ", kMostLayers, " layers"));
    }
    TT_RETURN_IF_ERROR(ChooseType());
    std::map<std::string, int64_t> kinds = LayerKinds();
    const int64_t feed_forwards = config_.Has({"hybrid_override_pattern"}) ? kinds["mlp"] : layers_;
    kinds.erase("mlp");
    for (const auto& [kind, count] : kinds) {
      if (kind != "full_attention" && kind != "sliding_attention" && kind != "attention") {
        builder_.Note(absl::StrCat("not modelled: ", count, " ", kind, " layers"));
      } else if (config_.Has({"kv_lora_rank"})) {
        LatentAttention(count);
      } else {
        Attention(kind == "sliding_attention", count);
      }
    }
    FeedForwards(feed_forwards);
    Logits();
    NoteUnmodelled();
    TT_RETURN_IF_ERROR(config_.status());
    TT_RETURN_IF_ERROR(status_);
    for (const Operation& operation : operations_) {
      for (const int32_t tokens : options_.tokens) {
        TT_RETURN_IF_ERROR(WithContext(operation.name, Add(operation, tokens)));
      }
    }
    return absl::OkStatus();
  }

 private:
  // A projection from `k` features to `n`. If `k` is 0, a softmax over `rows` rows of length `n`
  // for each token.
  struct Operation {
    std::string name;
    int64_t calls, k, n;
    bool bias = false;
    int64_t rows = 1;
    int64_t experts = 1, chosen = 1;  // Each token goes to `chosen` of the experts.
  };

  absl::Status ChooseType() {
    const std::string name = config_.Text({"torch_dtype", "dtype"});
    if (name.empty() && !options_.dtype)
      builder_.Note("assumed: f32, since no type is given (see --dtype)");
    const absl::StatusOr<v1::Dtype> dtype = ParseWord<v1::Dtype>(name.empty() ? "f32" : name);
    dtype_ = dtype.value_or(v1::DTYPE_F32);
    return options_.dtype ? absl::OkStatus()
                          : WithContext("the model's dtype (see --dtype)", dtype.status());
  }

  std::map<std::string, int64_t> LayerKinds() const {
    std::map<std::string, int64_t> kinds;
    for (const char letter : config_.Text({"hybrid_override_pattern"})) {
      ++kinds[letter == '*'   ? "attention"
              : letter == '-' ? "mlp"
              : letter == 'M' ? "mamba"
                              : "other"];
    }
    if (!kinds.empty()) return kinds;
    for (const std::string& kind : config_.List({"layer_types", "layers_block_type"}))
      ++kinds[kind];
    if (kinds.empty()) kinds["attention"] = layers_;
    return kinds;
  }

  // One tensor-parallel rank's part of `size`. Records an error if the ranks do not divide `size`.
  int64_t Shard(const char* what, int64_t size) {
    if (size % options_.tensor_parallel != 0) {
      status_.Update(absl::InvalidArgumentError(
          absl::StrCat("--tp ", options_.tensor_parallel, " does not divide ", what, ", ", size)));
    }
    return size / options_.tensor_parallel;
  }

  void Attention(bool sliding, int64_t calls) {
    const bool global = !sliding && config_.Has({"global_head_dim"});
    if (!config_.Has({"head_dim", "kv_channels", "attention_head_dim"}) && width_ % heads_ != 0) {
      status_.Update(absl::InvalidArgumentError(
          "hidden_size is no multiple of the heads, and head_dim is missing"));
    }
    const int64_t head =
        global ? config_.Size({"global_head_dim"})
               : config_.Size({"head_dim", "kv_channels", "attention_head_dim"}, width_ / heads_);
    int64_t groups = config_.Size({"num_key_value_heads", "num_kv_heads"},
                                  config_.Flag({"multi_query"}) ? 1 : heads_);
    if (config_.Flag({"multi_query_attention"})) groups = config_.Size({"multi_query_group_num"});
    if (global) groups = config_.Size({"num_global_key_value_heads"}, groups);
    const int64_t heads = Shard("num_attention_heads", heads_);
    // With more ranks than key heads, each rank keeps a copy of one key head.
    const bool copied = groups > 0 && options_.tensor_parallel % groups == 0;
    const int64_t key = (copied ? 1 : Shard("num_key_value_heads", groups)) * head;
    const int64_t query = heads * head * (config_.Flag({"attn_output_gate"}) ? 2 : 1);
    const bool no_value = global && config_.Flag({"attention_k_eq_v"});
    if (no_value) builder_.Note("assumed: full_attention layers project no V (attention_k_eq_v)");
    const int64_t keys = no_value ? 1 : 2;

    const bool bias = classic_ || config_.Flag({"attention_bias", "add_bias_linear", "use_bias"});
    const bool input_bias = bias || config_.Flag({"add_qkv_bias", "qkv_bias"}) ||
                            (absl::StartsWith(type_, "qwen2") && !config_.Has({"attention_bias"}));
    if (options_.unfused) {
      Declare({.name = "q", .calls = calls, .k = width_, .n = query, .bias = input_bias});
      Declare({.name = "kv", .calls = keys * calls, .k = width_, .n = key, .bias = input_bias});
    } else {
      Declare({.name = "qkv",
               .calls = calls,
               .k = width_,
               .n = query + keys * key,
               .bias = input_bias});
    }
    Declare({.name = "out", .calls = calls, .k = heads * head, .n = width_, .bias = bias});
    const int64_t window = sliding ? config_.Size({"sliding_window"}, Context()) : Context();
    Declare({.name = "attention",
             .calls = calls,
             .k = 0,
             .n = std::min(Context(), window),
             .rows = heads});
  }

  void LatentAttention(int64_t calls) {
    const int64_t heads = Shard("num_attention_heads", heads_);
    const int64_t plain = config_.Size({"qk_nope_head_dim"});
    const int64_t rope = config_.Size({"qk_rope_head_dim"}, 0);
    const int64_t value = config_.Size({"v_head_dim"});
    const int64_t rank = config_.Size({"kv_lora_rank"});
    const int64_t query_rank = config_.Size({"q_lora_rank"}, 0);
    if (query_rank > 0) Declare({.name = "q_a", .calls = calls, .k = width_, .n = query_rank});
    Declare({.name = "q",
             .calls = calls,
             .k = query_rank > 0 ? query_rank : width_,
             .n = heads * (plain + rope)});
    Declare({.name = "kv_a", .calls = calls, .k = width_, .n = rank + rope});
    Declare({.name = "kv_b", .calls = calls, .k = rank, .n = heads * (plain + value)});
    Declare({.name = "out", .calls = calls, .k = heads * value, .n = width_});
    Declare({.name = "attention", .calls = calls, .k = 0, .n = Context(), .rows = heads});
  }

  int64_t Context() const {
    return options_.context.value_or(std::min(
        kUsualContext, config_.Size({"max_position_embeddings", "n_positions"}, kUsualContext)));
  }

  int64_t SparseLayers(int64_t layers) const {
    const int64_t first = config_.Size({"first_k_dense_replace"}, 0);
    const int64_t step = std::max<int64_t>(config_.Size({"decoder_sparse_step"}, 1), 1);
    const std::vector<std::string> dense = config_.List({"mlp_only_layers"});
    int64_t sparse = 0;
    for (int64_t layer = first; layer < layers; ++layer) {
      if ((layer + 1) % step == 0 && std::ranges::count(dense, absl::StrCat(layer)) == 0) ++sparse;
    }
    return sparse;
  }

  void FeedForwards(int64_t layers) {
    const int64_t experts =
        config_.Size({"num_experts", "num_local_experts", "n_routed_experts"}, 0);
    const int64_t sparse = experts > 1 ? SparseLayers(layers) : 0;
    // Gemma's experts stand beside a dense MLP, and do not replace the MLP.
    const int64_t dense = config_.Flag({"enable_moe_block"}) ? layers : layers - sparse;
    if (dense > 0) {
      const ModelConfig::Names names = {"intermediate_size", "ffn_hidden_size", "n_inner"};
      Mlp({.name = "",
           .calls = dense,
           .n = gpt2_ ? config_.Size(names, 4 * width_) : config_.Size(names)});
    }
    if (sparse == 0) return;
    const int64_t chosen =
        config_.Size({"num_experts_per_tok", "top_k_experts", "experts_per_token"});
    const int64_t inner = config_.Size({"moe_intermediate_size", "intermediate_size"});
    Declare(
        {.name = "router", .calls = sparse, .k = width_, .n = experts, .bias = type_ == "gpt_oss"});
    if (config_.Text({"scoring_func"}) != "sigmoid") {
      Declare(
          {.name = "router", .calls = sparse, .k = 0, .n = type_ == "gpt_oss" ? chosen : experts});
    }
    Mlp({.name = "expert_", .calls = sparse, .n = inner, .experts = experts, .chosen = chosen});
    const int64_t shared = config_.Size({"shared_expert_intermediate_size"},
                                        config_.Size({"n_shared_experts"}, 0) * inner);
    if (shared > 0) Mlp({.name = "shared_", .calls = sparse, .n = shared});
  }

  bool Gated() const {
    const std::string activation =
        config_.Text({"hidden_act", "hidden_activation", "activation_function", "mlp_hidden_act"});
    const bool gated =
        !classic_ && (activation.empty() || activation == "silu" || activation == "swish" ||
                      absl::EndsWith(activation, "glu") || absl::StrContains(type_, "gemma"));
    if (!gated && !classic_ && !absl::StrContains(activation, "elu")) {
      builder_.Note(
          absl::StrCat("assumed: no gate, since the activation ", activation, " is unknown"));
    }
    return gated;
  }

  // Declares an MLP's projections. `mlp.name` prefixes their names, and `mlp.n` is the inner width.
  void Mlp(Operation mlp) {
    mlp.bias =
        classic_ || type_ == "gpt_oss" || config_.Flag({"mlp_bias", "add_bias_linear", "use_bias"});
    mlp.k = width_;
    mlp.n = Shard("an MLP's intermediate size", mlp.n);
    Operation down = mlp;
    std::swap(down.k, down.n);
    down.name += "down";
    mlp.name += Gated() && !options_.unfused ? "gate_up" : "up";
    if (Gated()) (options_.unfused ? mlp.calls : mlp.n) *= 2;
    Declare(mlp);
    Declare(down);
  }

  void Logits() {
    const int64_t vocabulary = config_.Size({"padded_vocab_size", "vocab_size"});
    if (vocabulary % options_.tensor_parallel == 0) {
      Declare({.name = "logits", .calls = 1, .k = width_, .n = Shard("vocab_size", vocabulary)});
    } else {
      builder_.Note(absl::StrCat("not modelled: the logits projection, since --tp does not divide ",
                                 "vocab_size, ", vocabulary, ", and engines pad it differently"));
    }
    Declare({.name = "logits", .calls = 1, .k = 0, .n = vocabulary});
  }

  void NoteUnmodelled() {
    for (const std::string& section : config_.sections()) {
      if (section == "quantization_config") {
        builder_.Note(
            "not modelled: quantization_config; the shapes have the type of the activations");
      } else if (absl::EndsWith(section, "_config")) {
        builder_.Note("not modelled: " + section);
      }
    }
    for (const auto& [key, what] : {std::pair("index_n_heads", "the sparse attention's indexer"),
                                    {"num_nextn_predict_layers", "multi-token prediction"},
                                    {"mtp_num_hidden_layers", "multi-token prediction"},
                                    {"hidden_size_per_layer_input", "per-layer inputs"},
                                    {"attn_layer_period", "Mamba layers, counted as attention"}}) {
      if (config_.Size({key}, 0) > 0)
        builder_.Note(absl::StrCat("not modelled: ", what, " (", key, ")"));
    }
    if (config_.Flag({"is_encoder_decoder"})) builder_.Note("not modelled: cross-attention");
  }

  void Declare(Operation operation) { operations_.push_back(std::move(operation)); }

  absl::Status Add(const Operation& operation, int64_t tokens) {
    const int64_t rows = CeilDiv(tokens * operation.chosen, operation.experts);
    if (std::max({rows, operation.n, operation.k}) > INT32_MAX) {
      return absl::InvalidArgumentError("a size is above 2147483647");
    }
    WorkItem item = {.name = operation.name};
    if (operation.k == 0) {
      v1::Softmax& softmax = *item.query.mutable_problem()->mutable_softmax();
      if (operation.rows > 1) softmax.add_shape(static_cast<int32_t>(operation.rows));
      softmax.add_shape(static_cast<int32_t>(rows));
      softmax.add_shape(static_cast<int32_t>(operation.n));
      softmax.set_dtype(dtype_);
    } else {
      v1::Matmul& matmul = *item.query.mutable_problem()->mutable_matmul();
      matmul.set_m(static_cast<int32_t>(rows));
      matmul.set_n(static_cast<int32_t>(operation.n));
      matmul.set_k(static_cast<int32_t>(operation.k));
      matmul.set_dtype(dtype_);
      matmul.set_bias(operation.bias);
      // GPT-2 stores its weights [K,N], but its logits use the embedding table.
      matmul.set_trans_b(!gpt2_ || operation.name == "logits");
    }
    const int64_t active = std::min(operation.experts, tokens * operation.chosen);
    item.weight = static_cast<double>(operation.calls * active) * WorkOf(item.query.problem());
    return builder_.Add(std::move(item));
  }

  const ModelConfig& config_;
  Builder& builder_;
  const WorkloadOptions& options_;
  std::string type_;
  int64_t width_, heads_, layers_;
  bool gpt2_;
  // Whether the model is like GPT-2 and BERT: every projection has a bias, and the MLP has no gate.
  bool classic_;
  v1::Dtype dtype_ = v1::DTYPE_F32;
  std::vector<Operation> operations_;
  absl::Status status_;
};

}  // namespace

absl::Status ReadModel(const std::string& json, Builder& builder) {
  TT_ASSIGN_OR_RETURN(const ModelConfig config, ModelConfig::Parse(json));
  return Model(config, builder).Run();
}

}  // namespace tiletune::workload
