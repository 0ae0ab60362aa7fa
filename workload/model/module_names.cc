#include "workload/model/module_names.h"

#include <array>
#include <utility>

#include "re2/re2.h"

namespace tiletune::workload {
namespace {

bool Matches(absl::string_view module, const RE2& pattern) {
  return RE2::PartialMatch({module.data(), module.size()}, pattern);
}

}  // namespace

Role RoleOf(absl::string_view module) {
  // The first pattern that matches the end of a name decides.
  static const std::array<std::pair<Role, RE2>, 8> roles = {{
      {Role::kLogits,
       R"((^|\.)(lm_head(\.decoder)?|predictions\.decoder|embed_out|output_layer|vocab_projector|output_projection|generator_lm_head|shared_head\.head|language_model\.output)$|^(output|proj_out|decoder)$)"},
      {Role::kReplicated,
       R"(\.(gate|router(\.\w+)?|shared_expert_gate|q_a_proj|kv_a_proj_with_mqa|pooler(\.dense)?)$)"},
      {Role::kQuery, R"(\.(q_proj|query|q|q_lin|wq|Wq)$)"},
      {Role::kKeyOrValue, R"(\.([kv]_proj|key|value|[kv]|[kv]_lin|[wW][kv])$)"},
      {Role::kQkv, R"(\.(qkv_proj|qkv|query_key_value|c_attn|Wqkv|wqkv|W_pack)$)"},
      {Role::kGateOrUp, R"(\.(gate_proj|up_proj|w1|w3|wi_0|wi_1)$)"},
      {Role::kWidening,
       R"(\.(gate_up_proj|fc1|c_fc|fc_in|wi|Wi|lin1|dense_h_to_4h|intermediate\.dense|q_b_proj|kv_b_proj|in_proj\w*|input_linear)$)"},
      {Role::kNarrowing,
       R"(\.(o_proj|out_proj|out_lin|c_proj|o|wo|Wo|down_proj|w2|fc2|fc_out|lin2|dense_4h_to_h|(output|attention|self_attn)\.dense|output_linear)$)"},
  }};
  for (const auto& [role, pattern] : roles) {
    if (Matches(module, pattern)) return role;
  }
  return Role::kOther;
}

bool IsCrossAttention(absl::string_view module) {
  static const RE2 pattern("(?i)cross_?att|encoder_attn|EncDecAttention");
  return Matches(module, pattern);
}

bool IsTowerOrPooler(absl::string_view module) {
  static const RE2 pattern("vision|visual|audio|pooler");
  return Matches(module, pattern);
}

bool IsEmbedding(absl::string_view module) {
  static const RE2 table(
      R"((?i)(emb\w*|wte|wpe|shared|position\w*|_bias|codebook|_token)(\.\d+)?$)");
  static const RE2 projection(R"((proj\w*|_out|mapping_in)$)");
  return Matches(module, table) && !Matches(module, projection);
}

bool IsAuxiliary(absl::string_view tensor) {
  static const RE2 pattern(
      R"((?i)(scale|offset|zero|bias|emb|pos|token|mask|norm|index|table|A_log|time_)[^.]*(\.\d+)?$)");
  return Matches(tensor, pattern);
}

bool IsVocabulary(absl::string_view module) {
  static const RE2 pattern(
      R"((^|\.)(embed_tokens|wte|shared|word_embeddings|tok_embeddings|embed_in|tokens_embed|embeddings)$)");
  return Matches(module, pattern);
}

std::optional<std::string> ExpertListOf(absl::string_view module) {
  static const RE2 pattern(R"(^(.*\.experts)\.(?:expert_)?\d+\.)");
  std::string list;
  if (!RE2::PartialMatch({module.data(), module.size()}, pattern, &list)) return std::nullopt;
  return list;
}

int LayerOf(absl::string_view module) {
  static const RE2 pattern(R"(\.(\d{1,4})\.)");
  int layer = 0;
  RE2::PartialMatch({module.data(), module.size()}, pattern, &layer);
  return layer;
}

std::string PatternOf(absl::string_view module) {
  static const RE2 number(R"(\.\d+\b)");
  std::string pattern(module);
  RE2::GlobalReplace(&pattern, number, ".*");
  return pattern;
}

}  // namespace tiletune::workload
