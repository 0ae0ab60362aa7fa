#pragma once

#include "kernels/ascend/stock/stock_kernel.h"

namespace tiletune::ascend {

StockKernel MatMulV3Kernel();

}  // namespace tiletune::ascend
