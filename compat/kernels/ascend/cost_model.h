#pragma once

#include "kernels/ascend/matmul_layout.h"
#include "kernels/ascend/model/cost_model.h"
