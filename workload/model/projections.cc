#include "workload/model/projections.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/arithmetic.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "tiletune/words.h"

namespace tiletune::workload {
namespace {

absl::Status DoesNotDivide(const char* flag, int ranks, absl::string_view what, int64_t size) {
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " ", ranks, " does not divide ", what, ", ", size));
}

bool CanJoin(const Projection& a, const Projection& b) {
  return a.fused_name == b.fused_name && a.k == b.k && a.dtype == b.dtype && a.scheme == b.scheme &&
         a.trans_b == b.trans_b;
}

}  // namespace

absl::StatusOr<v1::Dtype> TypeOfModel(const ModelConfig& config, std::optional<v1::Dtype> otherwise,
                                      Builder& builder) {
  absl::string_view name = TextOf(config.Find("torch_dtype"));
  if (name.empty()) name = TextOf(config.Find("dtype"));
  const std::optional<v1::Dtype>& asked = builder.options().dtype;
  if (asked && asked != v1::DTYPE_I8) return *asked;
  if (!name.empty())
    return WithContext("the model's dtype (see --dtype)", ParseWord<v1::Dtype>(name));
  if (!asked && !otherwise) builder.Note("assumed: f32, since no type is given (see --dtype)");
  return otherwise.value_or(v1::DTYPE_F32);
}

// Cuts a projection down to one rank's part. Returns false if that part is not known.
absl::StatusOr<bool> Projections::Shard(Projection& projection) {
  if (projection.experts > 1 && options_.expert_parallel) {
    const int ranks = *options_.expert_parallel;
    if (projection.experts % ranks != 0) {
      return DoesNotDivide("--ep", ranks, "the number of experts", projection.experts);
    }
    projection.calls /= ranks;
    return true;
  }
  const int ranks = options_.tensor_parallel;
  if (projection.split == Split::kNone || ranks == 1) return true;
  int64_t& size = projection.split == Split::kN ? projection.n : projection.k;
  if (projection.heads > 0 && ranks % projection.heads == 0) {
    size /= projection.heads;
    return true;
  }
  if (projection.heads % ranks != 0) {
    return DoesNotDivide("--tp", ranks, projection.heads_source, projection.heads);
  }
  if (size % ranks != 0 && projection.is_logits) {
    builder_.NoteLeftOut(absl::StrCat("the logits projection, since --tp does not divide ",
                                      "vocab_size, ", size, ", and engines pad it differently"));
    return false;
  }
  if (size % ranks != 0) return DoesNotDivide("--tp", ranks, "a size of " + projection.name, size);
  if (projection.experts > 1) {
    builder_.Note("assumed: --tp cuts each expert into parts; --ep keeps experts whole");
  }
  size /= ranks;
  return true;
}

absl::Status Projections::AddLayer(std::vector<Projection> layer) {
  std::vector<Projection> joined;
  for (Projection& projection : layer) {
    TT_ASSIGN_OR_RETURN(const bool is_known, Shard(projection));
    if (!is_known) continue;
    if ((options_.unfused || options_.as_pytorch) && !projection.is_always_fused)
      projection.fused_name.clear();
    const auto joins = [&](const Projection& other) { return CanJoin(other, projection); };
    const auto first =
        projection.fused_name.empty() ? joined.end() : std::ranges::find_if(joined, joins);
    if (first == joined.end()) {
      joined.push_back(std::move(projection));
      continue;
    }
    first->name = first->fused_name;
    first->n += projection.n;
    first->bias |= projection.bias;
  }
  for (Projection& projection : joined) Count(std::move(projection));
  return absl::OkStatus();
}

void Projections::AddSoftmax(const std::string& name, int64_t heads, int64_t length,
                             v1::Dtype dtype) {
  // PyTorch fuses attention, and a model's logits leave it before any softmax.
  const bool is_wanted =
      name == "router" || options_.op == "softmax" || (name == "attention" && options_.context);
  if (options_.as_pytorch && !is_wanted) return;
  Count({.name = name,
         .n = length,
         .dtype = dtype,
         .heads = CeilDiv(heads, options_.tensor_parallel),
         .is_logits = name == "logits"});
}

void Projections::NoteOtherTokens() {
  builder_.Note(
      "assumed: every layer sees --tokens, though an encoder, a tower or a pooling head sees "
      "another number; a profiler's trace has the true ones");
}

// Equal operations are counted as one, so that the work in Finish does not grow with the layers.
void Projections::Count(Operation operation) {
  const Operation& o = operation;
  const std::string key =
      absl::StrCat(o.k, " ", o.n, " ", o.k == 0 ? o.heads : 0, " ", o.experts, " ", o.chosen, " ",
                   o.dtype, " ", o.scheme.scales.value_or(v1::Scales()), " ", o.bias, o.trans_b,
                   o.scheme.has_int_bias, o.is_logits, o.is_pooler);
  const auto [position, is_new] = positions_.emplace(key, operations_.size());
  if (is_new) {
    operations_.push_back(std::move(operation));
  } else {
    operations_[position->second].calls += operation.calls;
  }
}

absl::Status Projections::Add(const Operation& operation, int64_t tokens) {
  if (operation.is_logits) tokens = std::min<int64_t>(tokens, options_.sampled.value_or(INT32_MAX));
  if (operation.is_pooler) tokens = std::min<int64_t>(tokens, options_.sampled.value_or(1));
  const int64_t rows = CeilDiv(tokens * operation.chosen, operation.experts);
  if (std::max({rows, operation.n, operation.k}) > INT32_MAX) {
    return absl::InvalidArgumentError("a size is above 2147483647");
  }
  WorkItem item = {.name = operation.name};
  if (operation.k == 0) {
    v1::Softmax& softmax = *item.query.mutable_problem()->mutable_softmax();
    if (operation.heads > 1) softmax.add_shape(static_cast<int32_t>(operation.heads));
    softmax.add_shape(static_cast<int32_t>(rows));
    softmax.add_shape(static_cast<int32_t>(operation.n));
    softmax.set_dtype(operation.dtype);
  } else {
    v1::Matmul& matmul = *item.query.mutable_problem()->mutable_matmul();
    matmul.set_m(static_cast<int32_t>(rows));
    matmul.set_n(static_cast<int32_t>(operation.n));
    matmul.set_k(static_cast<int32_t>(operation.k));
    matmul.set_dtype(operation.scheme.scales ? v1::DTYPE_I8 : operation.dtype);
    matmul.set_bias(operation.bias || operation.scheme.has_int_bias);
    matmul.set_trans_b(operation.trans_b);
    if (operation.scheme.scales) {
      matmul.set_scales(*operation.scheme.scales);
      matmul.set_out_dtype(operation.dtype);
    }
    if (operation.scheme.has_int_bias) matmul.set_bias_dtype(v1::DTYPE_I32);
  }
  const int64_t active = std::min(operation.experts, tokens * operation.chosen);
  item.calls = operation.calls * static_cast<double>(active);
  item.weight = item.calls * WorkOf(item.query.problem());
  if (operation.experts > 1 || (operation.k == 0 && operation.name == "attention")) {
    item.fused_calls = item.calls;
    item.fused_weight = item.weight;
  }
  if (options_.quantize && operation.k > 0 && !operation.scheme.scales)
    return AddQuantized(std::move(item));
  // The options' type has been applied to the activations, and must not undo a quantisation.
  return builder_.Add(std::move(item), /*keeps_type=*/operation.scheme.scales.has_value());
}

absl::Status Projections::AddQuantized(WorkItem item) {
  // A layer that int8 would spoil keeps its type, and only a run shows which layers those are.
  constexpr double kShareKept = 0.1;
  v1::Matmul& matmul = *item.query.mutable_problem()->mutable_matmul();
  matmul.set_b_format(v1::WEIGHT_FORMAT_PACKED);
  WorkItem kept = item;
  kept.weight *= kShareKept;
  matmul.set_out_dtype(matmul.dtype());
  if (matmul.bias()) matmul.set_bias_dtype(matmul.dtype());
  matmul.set_dtype(v1::DTYPE_I8);
  matmul.set_trans_b(true);
  matmul.set_scales(v1::SCALES_CHANNEL_TOKEN);
  TT_RETURN_IF_ERROR(builder_.Add(std::move(item), /*keeps_type=*/true));
  return builder_.Add(std::move(kept));
}

absl::Status Projections::Finish() {
  for (const Operation& operation : operations_) {
    if (operation.scheme.scales && !options_.trans_b && !options_.b_format) {
      builder_.Note(
          "assumed: W8A8 weights lie as the checkpoint stores them; for vllm-ascend, add "
          "--trans-b=false --b-format nz");
    }
    for (const int32_t tokens : options_.tokens) {
      TT_RETURN_IF_ERROR(WithContext(operation.name, Add(operation, tokens)));
    }
  }
  return absl::OkStatus();
}

}  // namespace tiletune::workload
