#pragma once

#include "kernels/core_grids.h"
#include "ops/matmul/adaptation.h"
#include "ops/softmax/adaptation.h"
