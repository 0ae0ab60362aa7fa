// An operator, a stock operator and a back end that are added to the real programs from tests/
// alone. They are the smallest examples of each seam.
#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/stock_operator.h"
#include "ops/named/operator.h"

namespace tiletune::test {

// The operator "shift": y[r,c] = x[r,c] + w[c], in i32.
const NamedOperator& ShiftOperator();

// The stock operator "ToyStock", which computes a shift. A line of its bank is "ID BLOCK".
const StockOperator& ToyStock();

// The target "toy", with the kernels "toy_shift" and "ToyStock". Its times are simulated.
std::unique_ptr<Backend> MakeToyBackend();

// A shift's one setting is the number of columns that the kernel works on at a time.
v1::Tiling BlockTiling(int block);
int BlockOf(const v1::Tiling& tiling);

}  // namespace tiletune::test
