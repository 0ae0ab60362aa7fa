// Turns a model's linear layers into the problems of one rank of a server.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "workload/builder.h"
#include "workload/model/config.h"
#include "workload/model/quantisation.h"

namespace tiletune::workload {

// The size of a projection that tensor parallelism divides among the ranks.
enum class Split { kNone, kN, kK };

struct Projection {
  std::string name;
  int64_t k = 0, n = 0;
  bool bias = false;
  bool trans_b = true;
  v1::Dtype dtype = v1::DTYPE_F32;  // Of the activations.
  Scheme scheme;
  double calls = 1;

  Split split = Split::kNone;
  // If not 0, the split size is this many heads, which `heads_source` names, and a rank takes whole
  // ones. With more ranks than heads, each rank keeps a copy of one.
  int64_t heads = 0;
  std::string heads_source;

  // Projections of one layer with the same `fused_name` become one, unless --unfused is given and
  // the model itself keeps them apart.
  std::string fused_name;
  bool is_always_fused = false;

  int64_t experts = 1, chosen = 1;  // Each token goes to `chosen` of the experts.
  bool is_logits = false;
  bool is_pooler = false;  // A pooler takes one token of each sequence.
};

// The type that a model computes in: that of --dtype, of the configuration, or else `otherwise`.
absl::StatusOr<v1::Dtype> TypeOfModel(const ModelConfig& config, std::optional<v1::Dtype> otherwise,
                                      Builder& builder);

class Projections {
 public:
  explicit Projections(Builder& builder) : builder_(builder), options_(builder.options()) {}

  absl::Status AddLayer(std::vector<Projection> layer);
  // Adds a softmax that has `heads` rows of `length` for each token. A rank takes its share of
  // them.
  void AddSoftmax(const std::string& name, int64_t heads, int64_t length, v1::Dtype dtype);

  // Notes that some of the layers do not run on the tokens that the others do.
  void NoteOtherTokens();

  // Gives the builder a problem for each of the above and each number of tokens.
  absl::Status Finish();

 private:
  // A projection, or if its `k` is 0, a softmax with `heads` rows of length `n`.
  using Operation = Projection;

  absl::StatusOr<bool> Shard(Projection& projection);
  void Count(Operation operation);
  absl::Status Add(const Operation& operation, int64_t tokens);
  absl::Status AddQuantized(WorkItem item);

  Builder& builder_;
  const WorkloadOptions& options_;
  std::vector<Operation> operations_;
  std::map<std::string, size_t> positions_;
};

}  // namespace tiletune::workload
