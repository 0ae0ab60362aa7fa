// The rules that make a matmul tiling legal, which docs/ascend.md lists. An NPU checks none of the
// rules, so an illegal tiling can give wrong output without an error.
#pragma once

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/constraints.h"
#include "ops/violations.h"

namespace tiletune::ascend {

// The most slots in the fused kernel's ring. Each filled slot adds one to a cross-core flag, and
// such a flag counts only to 15.
constexpr int kMaxRingDepth = 8;

// Adds each rule that a matmul tiling breaks to `violations`. Returns false if the tiling is too
// malformed for further rules to be evaluated; true does not mean that the tiling is legal.
bool CheckRules(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling,
                Violations& violations);

// For any kernel but MatMulV3: refuses the fields that only that operator has.
void RefuseMatMulV3Fields(const v1::AscendMatmulTiling& ascend, Violations& violations);

// The bytes of L1 and L0C that a tiling takes. CheckRules must have returned true for the tiling.
BufferUse BuffersOf(const MatmulFacts& facts, const v1::MatmulTiling& tiling);

// Whether a kernel gives wrong output for this problem unless it enables intrinsicsCheck.
bool NeedsIntrinsicsCheck(const MatmulFacts& facts, const Soc& soc);

}  // namespace tiletune::ascend
