#pragma once

#include "base/arithmetic.h"
#include "ops/sizes.h"
