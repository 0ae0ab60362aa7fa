#pragma once

#include <memory>

#include "kernels/ascend/model/soc.h"
#include "kernels/space.h"

namespace tiletune::ascend {

// The entries that MatMulV3's bank can hold for a problem that has a key there.
std::unique_ptr<Space> MakeStockSpace(const v1::Query& key, const Soc& soc);

}  // namespace tiletune::ascend
