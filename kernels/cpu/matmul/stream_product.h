#pragma once

#include <cstdint>

#include "kernels/cpu/matmul/base_tiles.h"
#include "kernels/cpu/matmul/plan.h"
#include "kernels/cpu/simd/stream_ops.h"

namespace tiletune::cpu {

// One core's loop nest for the stream micro-kernel, with the same methods as BlockProduct.
//
// Memory is read fastest in a few long runs. So a base tile's rows of B are cut into as many
// stretches as there are streams, and a pass along N takes the next row of each stretch.
class StreamProduct {
 public:
  StreamProduct(const MatmulPlan& plan, const Operands& operands, float* scratch);

  void ComputeWhole(const Block& block) { Compute(block, nullptr); }
  void ComputeSlice(const Block& block, float* partial) { Compute(block, partial); }

 private:
  // Some equally spaced rows of a base tile's B.
  struct Pass {
    int64_t first, spacing, count;
  };

  void Compute(const Block& block, float* partial);
  void Multiply(const Block& tile, const Region& b);
  StreamArgs Begin(const Block& tile, const Region& b, const Pass& pass) const;
  void MultiplyPass(const Block& tile, const Region& b, const Pass& pass) const;
  void MultiplyRun(StreamArgs args, int64_t ahead) const;

  const MatmulPlan& plan_;
  const Operands& operands_;
  const StreamOps& ops_;
  const Element element_;
  const int64_t element_bytes_, register_m_, width_, streams_;
  float* a_panel_;
  float* a_words_;  // The elements of A's panel that one pass takes.
  float* tile_sums_;
  float* sums_;
};

}  // namespace tiletune::cpu
