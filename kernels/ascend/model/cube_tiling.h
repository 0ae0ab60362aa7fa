// A matmul tiling in the vendor's form, TCubeTiling.
#pragma once

#include <optional>

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/violations.h"
#include "tiletune/v1/ascend.pb.h"

namespace tiletune::ascend {

// For a legal tiling.
v1::AscendLaunch LaunchOf(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling);

// The tiling that a TCubeTiling stands for, with what that cannot hold taken from `rest`. Checks
// the rules that concern only this form. Nothing if there is no TCubeTiling.
std::optional<v1::MatmulTiling> ReadLaunch(const MatmulFacts& facts, const Soc& soc,
                                           const v1::AscendLaunch& launch,
                                           const v1::MatmulTiling& rest, Violations& violations);

}  // namespace tiletune::ascend
