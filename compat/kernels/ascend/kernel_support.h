#pragma once

#include "kernels/ascend/model/kernel_support.h"
