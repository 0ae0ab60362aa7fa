// The legality of a matmul tiling. A device checks none of it. docs/ascend.md lists the rules.
#pragma once

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/constraints.h"
#include "ops/violations.h"

namespace tiletune::ascend {

// The cross-core flags count to 15.
constexpr int kMaxRingDepth = 8;

// Returns false if the tiling is too malformed for further rules to be evaluated.
bool CheckRules(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling,
                Violations& violations);

// For a tiling on which CheckRules returned true.
BufferUse BuffersOf(const MatmulFacts& facts, const v1::MatmulTiling& tiling);

}  // namespace tiletune::ascend
