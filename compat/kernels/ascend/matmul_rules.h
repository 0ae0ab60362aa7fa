#pragma once

#include "kernels/ascend/matmul_layout.h"
#include "kernels/ascend/model/matmul_rules.h"
#include "kernels/constraints.h"
#include "kernels/violations.h"
