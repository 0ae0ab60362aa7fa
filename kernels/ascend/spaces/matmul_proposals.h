#pragma once

#include "absl/functional/function_ref.h"
#include "kernels/ascend/model/kernel_support.h"
#include "kernels/ascend/model/matmul_layout.h"

namespace tiletune::ascend {

// Visits the tilings worth trying, some of them illegal or repeated. Without `all`, it visits only
// the few safe ones that a default is chosen from.
void ProposeMatmulTilings(const MatmulFacts& facts, const Soc& soc,
                          const v1::Constraints& constraints, const KernelSupport& support,
                          bool all, absl::FunctionRef<void(const v1::Tiling&)> visit);

}  // namespace tiletune::ascend
