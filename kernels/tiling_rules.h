// What every back end requires of a tiling.
#pragma once

#include <cstdint>

#include "kernels/core_grids.h"
#include "kernels/violations.h"
#include "proto/problem.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// Bounds the workspace of a split, and keeps its size within 64 bits.
constexpr int64_t kMaxSlices = 4096;

bool SplitsK(v1::Schedule schedule);
bool TakesGroups(v1::Schedule schedule);

// True for the ARA templates.
bool WorksOnColumns(v1::SoftmaxTemplate algorithm);

// True for the templates that take all of the axis at once.
bool LoadsWholeAxis(v1::SoftmaxTemplate algorithm);

// The tiles that the cores share out.
int64_t TileCount(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

// Each returns false if the tiling is too malformed for further rules to be evaluated. A block may
// pass the end of its axis up to the next multiple of that axis's `padding`.
bool CheckCommonRules(const MatmulShape& shape, const v1::MatmulTiling& tiling, int cores,
                      const BlockUnits& padding, Violations& violations);
bool CheckCommonRules(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling, int cores,
                      Violations& violations);

}  // namespace tiletune
