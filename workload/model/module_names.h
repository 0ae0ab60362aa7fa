// What the name of a checkpoint's module says about its part in the model.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace tiletune::workload {

enum class Role {
  kOther,
  kQuery,
  kKeyOrValue,
  kQkv,  // The three in one.
  kGateOrUp,
  kWidening,   // Any other projection whose N a server divides.
  kNarrowing,  // The last projection of attention or of an MLP.
  kReplicated,
  kLogits,
};

Role RoleOf(absl::string_view module);

bool IsCrossAttention(absl::string_view module);
// Whether a module works on images, on sound, or on one token of each sequence.
bool IsTowerOrPooler(absl::string_view module);
// Whether a matrix without a bias is a table whose rows are looked up.
bool IsEmbedding(absl::string_view module);
// Whether a tensor that is not called `weight` is known to take part in no matmul.
bool IsAuxiliary(absl::string_view tensor);
// Whether a module is the table of the vocabulary, to which logits may be tied.
bool IsVocabulary(absl::string_view module);

// For a module of one expert in a list: the name of the list.
std::optional<std::string> ExpertListOf(absl::string_view module);
// The number of the layer that a module is in; 0 if it is in none.
int LayerOf(absl::string_view module);
// The name with * for each number.
std::string PatternOf(absl::string_view module);

}  // namespace tiletune::workload
