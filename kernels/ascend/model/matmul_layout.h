// Where a matmul tiling's data lies: in the cube core's buffers, and in global memory.
#pragma once

#include <cstdint>

#include "kernels/ascend/model/soc.h"
#include "ops/matmul/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::ascend {

// The cube multiplies fractals of 16 rows by 32 bytes, and sums in four-byte accumulators.
constexpr int64_t kFractalRows = 16;
constexpr int64_t kBlockBytes = 32;
constexpr int64_t kSumBytes = 4;

// The sizes and alignments that follow from a matmul problem and a SoC, whatever the tiling.
struct MatmulFacts {
  MatmulFacts(const v1::Matmul& matmul, const Soc& soc);

  // The bytes that a base tile of A or B takes in L1, with the padding of the vendor's kernel.
  int64_t TileBytesOfA(int64_t base_m, int64_t base_k) const;
  int64_t TileBytesOfB(int64_t base_n, int64_t base_k) const;

  // Whether the cube adds the bias. Under split-K the reduction adds the bias instead, or every
  // slice would add it once. A W8A8 bias is added with the scales.
  bool CubeAddsBias(v1::Schedule schedule) const {
    return shape.bias.count > 0 && schedule != v1::SCHEDULE_SPLIT_K && !shape.scaled();
  }

  // Whether even a block that is summed over all of K needs the vector cores, for its activation or
  // its scales.
  bool HasEpilogue() const { return shape.activation > v1::ACTIVATION_NONE || shape.scaled(); }

  MatmulShape shape;
  // Whether B is in the vendor's NZ format: strips 32 bytes wide, stored one after another.
  bool nz;
  int64_t element_bytes;
  int64_t c0;  // Input elements in a block of 32 bytes, which the vendor calls C0.
  // The type in which the cube reads the bias: the bias's own type if the cube takes that type with
  // the problem's operands, and otherwise f32.
  v1::Dtype cube_bias;
  // The vendor's kernel does not pad a base tile whose sizes are multiples of unit_m, unit_n and
  // unit_k.
  int64_t unit_m, unit_n, unit_k;
  // The stored rows of B, and the stored elements of one batch item of B. Under NZ both counts
  // include the padding to whole fractals.
  int64_t b_rows, b_elements;
};

// The layout of a matmul's workspace in global memory: the bias widened to f32, if the cube needs
// that, and then the slots for partial sums. `slot_stride` counts accumulators in a row of a slot.
struct MatmulWorkspace {
  MatmulWorkspace(const MatmulFacts& facts, const v1::MatmulTiling& tiling);

  int64_t slots_offset_bytes = 0;
  int64_t slot_stride;
  int64_t bytes;
};

}  // namespace tiletune::ascend
