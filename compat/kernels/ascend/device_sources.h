#pragma once

#include "kernels/ascend/runtime/device_sources.h"
