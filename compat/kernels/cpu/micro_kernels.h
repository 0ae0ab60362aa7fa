#pragma once

#include "kernels/cpu/matmul/micro_kernels.h"
#include "kernels/cpu/target.h"
#include "proto/problem.h"
