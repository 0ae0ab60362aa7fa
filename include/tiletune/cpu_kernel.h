// The CPU kernels as a library. See examples/tuned_matmul.cc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "tiletune/cpu_thread_pool.h"
#include "tiletune/v1/problem.pb.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// Buffers laid out as the problem says, each aligned to its element. The output must not overlap
// an input.
struct Operands {
  const void* input = nullptr;    // A, or a softmax's x.
  const void* weights = nullptr;  // B.
  const void* bias = nullptr;
  void* output = nullptr;
  float leaky_relu_slope = 0.01F;
};

// A matmul or softmax bound to one problem and one tiling. It gives the same bits on every run.
// Threads may share it, each with its own workspace.
class Kernel {
 public:
  // Fails if the problem is invalid or the tiling is illegal on this CPU.
  static absl::StatusOr<std::unique_ptr<Kernel>> Create(const v1::Problem& problem,
                                                        const v1::Tiling& tiling);

  virtual ~Kernel() = default;

  // The workspace may have any alignment and contents, and may be reused between kernels.
  int64_t workspace_bytes() const { return workspace_bytes_; }

  // A pool with fewer threads than the tiling's `used_cores` gives the same result, more slowly.
  absl::Status Run(const Operands& operands, std::span<std::byte> workspace,
                   ThreadPool& pool) const;

 protected:
  Kernel(const v1::Problem& problem, int64_t workspace_floats);

  // `workspace` starts on a cache line.
  virtual void Launch(const Operands& operands, float* workspace, ThreadPool& pool) const = 0;

 private:
  bool needs_weights_;
  bool needs_bias_;
  int64_t workspace_bytes_;
};

}  // namespace tiletune::cpu
