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
#include <utility>

#include "absl/status/statusor.h"
#include "tiletune/cpu_thread_pool.h"
#include "tiletune/v1/problem.pb.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// Buffers laid out as the problem says, each aligned to its element. The output must not overlap
// an input.
struct Operands {
  const void* input = nullptr;    // A matmul's A, or a softmax's x.
  const void* weights = nullptr;  // A matmul's B, packed if the problem says so.
  const void* bias = nullptr;
  void* output = nullptr;
  float leaky_relu_slope = 0.01F;
  // The scales of a W8A8 matmul: one for each column of C, and one for each row.
  const float* channel_scales = nullptr;
  const float* token_scales = nullptr;
  // Whether a softmax line that is all -inf gives NaN, as in PyTorch, and not zeros.
  bool nan_if_masked = false;
};

// Converts a matmul's B to and from the packed format. Packed weights depend only on B's type and
// sizes, so they serve every M, epilogue and tiling. They are for memory and not for files: the
// format may change with the release and the processor's architecture.
class WeightPacker {
 public:
  // Fails unless the problem is a valid matmul. Its `trans_b` and `ldb` describe the plain B.
  static absl::StatusOr<WeightPacker> Create(const v1::Problem& problem);

  int64_t packed_bytes() const;

  // `packed` has packed_bytes(), and is aligned to 4 bytes. Kernels are fastest at 64.
  void Pack(const void* plain, void* packed) const;
  // Gives back the very bits that were packed. Gaps between the rows of `plain` are left alone.
  void Unpack(const void* packed, void* plain) const;

 private:
  explicit WeightPacker(v1::Matmul matmul) : matmul_(std::move(matmul)) {}

  v1::Matmul matmul_;
};

// A matmul or softmax bound to one problem and one tiling. Threads may share a kernel,
// each with its own workspace.
class Kernel {
 public:
  // Fails if the problem is invalid or the tiling is illegal on this CPU. In a process that cannot
  // use AMX, an AMX tiling runs on vector instructions.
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
  v1::Scales scales_;
  int64_t workspace_bytes_;
};

}  // namespace tiletune::cpu
