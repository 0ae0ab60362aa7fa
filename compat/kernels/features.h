#pragma once

#include "ops/matmul/features.h"
#include "ops/softmax/features.h"
