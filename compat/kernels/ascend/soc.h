#pragma once

#include "kernels/ascend/model/soc.h"
