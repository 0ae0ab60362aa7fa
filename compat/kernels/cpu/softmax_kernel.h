#pragma once

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/softmax/kernel.h"
