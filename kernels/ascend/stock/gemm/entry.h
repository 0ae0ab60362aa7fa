// The bank entry that the vendor calls GemmTunnerTiling. QuantBatchMatmulV3 takes it, and by
// inference from the vendor's headers so does MatMulV2.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/ascend/stock/bank_line.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::ascend {

// The fields of an entry that decide a tiling on the 910B. Sizes count fractals: 16 elements along
// M and N, and 32 bytes along K. The operator derives the rest of its tiling from the problem.
struct GemmEntry {
  // The entry for a tiling of this matmul. The tiling's sizes must be positive.
  static GemmEntry Of(const v1::Matmul& matmul, const v1::MatmulTiling& tiling);

  // Fails unless the line has all 28 fields, with sizes that a tiling can hold.
  static absl::StatusOr<GemmEntry> Read(const ParsedBankLine& line);

  // All 28 fields.
  Knowledge Fields() const;

  // The tiling that the operator makes of this entry for a matmul. It has a core for each block,
  // even if the chip has fewer.
  v1::MatmulTiling TilingFor(const v1::Matmul& matmul) const;

  bool operator==(const GemmEntry&) const = default;

  int32_t m_dim = 1, n_dim = 1, k_dim = 1;     // The pieces that each axis is cut into among cores.
  int32_t m_l0 = 1, n_l0 = 1, k_l0 = 1;        // The base tile.
  int32_t k_al1 = 1, k_bl1 = 1;                // The depth of a step of A and of B.
  int32_t m_al1 = 1, n_bl1 = 1;                // Base tiles across a step of A and of B.
  int32_t db_al1 = 1, db_bl1 = 1, db_l0c = 1;  // Buffers: 1 or 2.
};

}  // namespace tiletune::ascend
