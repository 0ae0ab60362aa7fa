#pragma once

#include "kernels/ascend/model/softmax_layout.h"
#include "proto/problem.h"
