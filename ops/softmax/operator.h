#pragma once

#include "ops/operator.h"

namespace tiletune {

const Operator& SoftmaxOperator();

}  // namespace tiletune
