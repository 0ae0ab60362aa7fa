// What every back end requires of a matmul tiling.
#pragma once

#include <cstdint>

#include "ops/matmul/core_grids.h"
#include "ops/matmul/shape.h"
#include "ops/violations.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// The most slices that K may be cut into. This keeps the size of a split's workspace within 64
// bits.
constexpr int64_t kMaxSlices = 4096;

bool SplitsK(v1::Schedule schedule);

// Whether a schedule numbers its blocks in bands of `group_m` rows.
bool TakesGroups(v1::Schedule schedule);

// Returns false if the tiling is too malformed for a back end to evaluate its own rules. A block
// may pass the end of its axis up to the next multiple of that axis's `padding`.
bool CheckCommonRules(const MatmulShape& shape, const v1::MatmulTiling& tiling, int cores,
                      const BlockUnits& padding, Violations& violations);

}  // namespace tiletune
