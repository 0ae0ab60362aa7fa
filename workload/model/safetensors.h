// The headers of a checkpoint's safetensors files. No weights are read.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tiletune::workload {

struct Tensor {
  std::string type;  // As the format spells it, such as "BF16".
  std::vector<int64_t> shape;
};
using Tensors = std::map<std::string, Tensor>;

// The files of the checkpoint at a path: a safetensors file, an index, or a folder with either.
// Empty for any other file, and for a folder to which only the configuration was downloaded.
absl::StatusOr<std::vector<std::string>> CheckpointFiles(const std::string& path);

absl::StatusOr<Tensors> ReadTensors(const std::vector<std::string>& files);

}  // namespace tiletune::workload
