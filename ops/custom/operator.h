#pragma once

#include "ops/operator.h"

namespace tiletune {

// The operator of the problems that only a user's kernel defines. It also describes the knobs of
// any user's kernel.
const Operator& CustomOperator();

}  // namespace tiletune
