// Converts a matmul tiling to and from the vendor's form, TCubeTiling.
#pragma once

#include <optional>

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/violations.h"
#include "tiletune/v1/ascend.pb.h"

namespace tiletune::ascend {

// The template, block count and TCubeTiling with which a legal matmul tiling is launched.
v1::AscendLaunch LaunchOf(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling);

// Whether a launch has sizes for which it should say if intrinsicsCheck is needed, and does not.
// Those that releases up to 0.2 stored do not.
bool IsSilentOnLongStrides(const v1::AscendLaunch& launch);

// Reads the tiling that a launch's TCubeTiling stands for, and checks the rules that concern only
// TCubeTiling. `rest` gives what a TCubeTiling cannot hold: the schedule, group_m, the ring depth
// and the depth of stream-K's slices. Returns nullopt if the launch has no TCubeTiling.
std::optional<v1::MatmulTiling> ReadLaunch(const MatmulFacts& facts, const Soc& soc,
                                           const v1::AscendLaunch& launch,
                                           const v1::MatmulTiling& rest, Violations& violations);

}  // namespace tiletune::ascend
