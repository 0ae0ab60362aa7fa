// The problems that a deployment will meet, from the files that people already have.
// docs/workloads.md describes the formats.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tiletune/v1/record.pb.h"
#include "workload/knobs_file.h"

namespace tiletune {

struct WorkloadOptions {
  // The next eight say how a model is turned into problems.
  std::vector<int32_t> tokens = {1, 32, 512};
  int32_t tensor_parallel = 1;
  std::optional<int32_t> expert_parallel;
  std::optional<int32_t> sampled;  // The most rows of the logits.
  std::optional<int32_t> context;
  bool unfused = false;
  // Whether the problems are those that `accelerate` asks for, and not a serving engine's.
  bool as_pytorch = false;
  bool quantize = false;  // Whether each layer also runs as with accelerate's quantize="w8a8".

  std::optional<v1::Dtype> dtype;  // If set, this data type replaces that of every problem.
  bool bucket_m = false;           // Whether each M is rounded up to a power of two.
  v1::Query defaults;              // The target, constraints and so on, of rows that give none.
  // If set, these replace the layout of every matmul's B, and the format of every B that is
  // weights.
  std::optional<bool> trans_b;
  std::optional<v1::WeightFormat> b_format;
  // If not empty, only problems of this operator are kept, and only those that one of these shell
  // patterns names.
  std::string op;
  std::vector<std::string> names;

  // For a record: whether every call is also a problem at its very sizes, or else which kernels'
  // are.
  bool widen = false;
  FreedKnobs knobs;
  // For a record: whether to keep the problems that no kernel could tune.
  bool only_lists = false;
};

// The name of a problem that comes from the miss log. A sweep skips such a problem if the daemon
// cannot tune it, since lookups may ask for any target.
inline constexpr const char* kMissName = "miss";

struct WorkItem {
  bool is_only_fused() const { return calls > 0 && fused_calls >= calls; }

  v1::Query query;
  double weight = 1;  // The problem's share of the time, on any scale.
  std::string name;   // From a profile: the operator that ran the problem.
  // How often the problem runs, if that is known. From a profile, `weight` is the time of all these
  // calls, in microseconds.
  double calls = 0;
  // The parts of `weight` and `calls` that a server runs inside a larger kernel, as it does
  // experts.
  double fused_weight = 0, fused_calls = 0;
  bool runs_on_stock = false;  // From a record: whether one of the vendor's operators ran it.
};

struct Workload {
  // The workload's problems, valid and distinct, in the file's order.
  std::vector<WorkItem> items;
  std::vector<std::string> notes;  // Notes on what the reader skipped or assumed.
  // For a profile or a trace of an NPU: the time of all its kernels, in microseconds, the skipped
  // ones too.
  std::optional<double> profiled_us;
  // For any other trace: the share of its time, from 0 to 1, that all of `items` stand for.
  std::optional<double> traced_share;
  bool is_partial = false;  // Whether the notes name matmuls or softmaxes that were left out.
  bool is_damaged = false;  // Whether they name files of a record that could not be read.
};

// Reads a workload file, whose format is told by its contents. A folder is a record, or stands for
// its checkpoint or else its config.json, and "-" for standard input.
absl::StatusOr<Workload> ReadWorkload(const std::string& path, const WorkloadOptions& options);

// Splits a workload into `count` parts, and returns part `index`, from 0. The parts are about as
// heavy as each other, and depend only on the problems and their weights.
std::vector<WorkItem> ShardOf(std::vector<WorkItem> items, int index, int count);

}  // namespace tiletune
