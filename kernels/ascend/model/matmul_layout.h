// Where a matmul tiling's data lies: in the cube core's buffers, and in global memory.
#pragma once

#include <cstdint>

#include "kernels/ascend/model/soc.h"
#include "tiletune/v1/tiling.pb.h"
#include "ops/matmul/shape.h"

namespace tiletune::ascend {

// The cube multiplies fractals of 16 rows by 32 bytes, and sums in four-byte accumulators.
constexpr int64_t kFractalRows = 16;
constexpr int64_t kBlockBytes = 32;
constexpr int64_t kSumBytes = 4;

struct MatmulFacts {
  MatmulFacts(const v1::Matmul& matmul, const Soc& soc);

  // The bytes that a base tile of A or B takes in L1, with the padding of the vendor's kernel.
  int64_t TileBytesOfA(int64_t base_m, int64_t base_k) const;
  int64_t TileBytesOfB(int64_t base_n, int64_t base_k) const;

  // Under split-K the reduction adds the bias.
  bool CubeAddsBias(v1::Schedule schedule) const {
    return shape.bias.count > 0 && schedule != v1::SCHEDULE_SPLIT_K;
  }

  MatmulShape shape;
  bool nz;
  int64_t element_bytes;
  int64_t c0;  // Elements in a block of 32 bytes.
  // The bias's own type if the cube takes it with these operands, and else f32.
  v1::Dtype cube_bias;
  // The multiples at which no padding arises.
  int64_t unit_m, unit_n, unit_k;
  // For NZ, the rows of B as stored and all its elements, both padded.
  int64_t b_rows, b_elements;
};

// TiletuneMatmul describes it.
struct MatmulWorkspace {
  MatmulWorkspace(const MatmulFacts& facts, const v1::MatmulTiling& tiling);

  int64_t slots_offset_bytes = 0;
  int64_t slot_stride;
  int64_t bytes;
};

}  // namespace tiletune::ascend
