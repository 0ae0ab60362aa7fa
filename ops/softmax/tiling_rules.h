// What every back end requires of a softmax tiling.
#pragma once

#include <cstdint>

#include "ops/softmax/shape.h"
#include "ops/violations.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// True for the ARA templates, which work on strips of columns and not on rows.
bool WorksOnColumns(v1::SoftmaxTemplate algorithm);

// True for the templates that hold the whole axis in fast memory at once.
bool LoadsWholeAxis(v1::SoftmaxTemplate algorithm);

// How many tiles a softmax tiling gives the cores to share.
int64_t TileCount(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

// Returns false if the tiling is too malformed for a back end to evaluate its own rules.
bool CheckCommonRules(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling, int cores,
                      Violations& violations);

}  // namespace tiletune
