#pragma once

#include "absl/functional/function_ref.h"
#include "kernels/ascend/model/matmul_layout.h"
#include "kernels/ascend/stock/gemm/entry.h"

namespace tiletune::ascend {

// Visits the entries worth trying for the product that `facts` describes. Some may be illegal or
// repeated. If `all` is false, only the few that a default is chosen from are visited.
void ProposeGemmEntries(const MatmulFacts& facts, const Soc& soc,
                        const v1::Constraints& constraints, bool all,
                        absl::FunctionRef<void(const GemmEntry&)> visit);

}  // namespace tiletune::ascend
