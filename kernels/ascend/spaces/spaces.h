#pragma once

#include <memory>

#include "kernels/ascend/model/kernel_support.h"
#include "kernels/ascend/model/soc.h"
#include "kernels/space.h"

namespace tiletune::ascend {

std::unique_ptr<Space> MakeMatmulSpace(const v1::Query& key, const Soc& soc,
                                       const KernelSupport& support);
// For a problem that RequireBankKey accepts.
std::unique_ptr<Space> MakeStockSpace(const v1::Query& key, const Soc& soc);
std::unique_ptr<Space> MakeSoftmaxSpace(const v1::Query& key, const Soc& soc,
                                        const KernelSupport& support);

}  // namespace tiletune::ascend
