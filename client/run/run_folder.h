// The private folder through which `tiletune run` and the command's Python processes talk. The
// Python package's run/plan.py is the other side.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/child_process.h"

namespace tiletune::run {

// A kernel's distinct keys, over all processes. One that any process missed counts as missed.
struct KeyCounts {
  int64_t served = 0;
  int64_t missed = 0;
};

class RunFolder {
 public:
  static absl::StatusOr<std::unique_ptr<RunFolder>> Make();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  const std::filesystem::path& path() const { return path_; }

  // The variables that make every Python process take part.
  Environment Variables() const;

  // Sets how many more bytes the processes may record, all together.
  absl::Status SetRoom(int64_t bytes) const;

  // The interpreter of a process that has imported Triton or PyTorch, or nothing if none has.
  std::string Python() const;

  // By kernel. DATA_LOSS if some process could not report.
  absl::StatusOr<std::map<std::string, KeyCounts>> Counts() const;

 private:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace tiletune::run
