#pragma once

#include "kernels/ascend/model/matmul_layout.h"
#include "kernels/ascend/soc.h"
#include "proto/problem.h"
