#pragma once

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/matmul/kernel.h"
