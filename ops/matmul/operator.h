#pragma once

#include "ops/operator.h"

namespace tiletune {

const Operator& MatmulOperator();

}  // namespace tiletune
