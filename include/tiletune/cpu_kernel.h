// The CPU matmul and softmax kernels, to run with a tiling that tiletune has found. Link
// tiletune::cpu_kernels. examples/tuned_matmul.cc shows the whole path.
//
// The caller owns all operands, the workspace and the threads. A kernel gives the same bits on
// every run. An invalid problem, an illegal tiling or a null operand is an error, never a crash;
// the sizes of the caller's buffers cannot be checked.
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
  const void* input = nullptr;    // A matmul's A, or a softmax's x.
  const void* weights = nullptr;  // A matmul's B.
  const void* bias = nullptr;
  void* output = nullptr;
  float leaky_relu_slope = 0.01F;
};

// A matmul or softmax bound to one problem and one tiling. Threads may share a kernel,
// each with its own workspace.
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
