#pragma once

#include "kernels/cpu/matmul/block_product.h"
#include "kernels/cpu/matmul_plan.h"
#include "kernels/cpu/panel_loader.h"
