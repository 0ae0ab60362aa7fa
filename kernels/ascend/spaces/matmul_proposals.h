#pragma once

#include "absl/functional/function_ref.h"
#include "kernels/ascend/model/kernel_support.h"
#include "kernels/ascend/model/matmul_layout.h"

namespace tiletune::ascend {

// Visits the matmul tilings worth trying. Some may be illegal or repeated, so the caller must
// filter them. If `all` is false, only the few safe tilings that a default is chosen from are
// visited.
void ProposeMatmulTilings(const MatmulFacts& facts, const Soc& soc,
                          const v1::Constraints& constraints, const KernelSupport& support,
                          bool all, absl::FunctionRef<void(const v1::Tiling&)> visit);

}  // namespace tiletune::ascend
