// Doubles of the three stock matmul operators. Each reads its bank once in a process, and computes
// just the part of C that its entry describes. The simulated time follows from the blocks. Without
// an entry, an operator runs on two cores.
//
// A float product goes to MatMulV2 if its K is below 64, and otherwise to MatMulV3. A W8A8 product
// whose M is above 256 takes the operator's formula, and reads no bank.
//
// Test files: with "bad_base_k", entries of that baseK drop the last element of K. "bf16_code" is
// the code under which a bf16 output of W8A8 is looked up, if not as f16.
#pragma once

#include <functional>

#include "tests/support/fake_cann/tensor.h"

namespace tiletune::fake {

// The operands of a matmul. The last three may be null.
struct Product {
  const Tensor *a, *b, *c;
  const Tensor* bias = nullptr;
  const Tensor* channel_scales = nullptr;
  const Tensor* token_scales = nullptr;
};

// A planned launch, which returns an ACL error code.
using Launch = std::function<int()>;

// Picks the operator for a product, and looks up its entry.
Launch PlanProduct(const Product& product);

}  // namespace tiletune::fake
