#pragma once

#include "kernels/cpu/matmul/orientation.h"
#include "proto/problem.h"
