#pragma once

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/cpu/guarded_buffer.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

// Stands in for the operators around a layer of a model. Launched again and again on its own, a
// layer would find its input in every core's cache, and its output where it left it.
class Neighbours {
 public:
  static absl::StatusOr<Neighbours> Create(int64_t input_bytes, int64_t output_bytes, int cores);

  // Writes a copy of the input and touches the output, as elementwise operators would. Returns the
  // operands with that copy.
  Operands Run(Operands operands, ThreadPool& pool) const;

 private:
  GuardedBuffer input_;
  int64_t output_bytes_ = 0;
  int cores_ = 1;
};

}  // namespace tiletune::cpu
