#pragma once

#include "kernels/cpu/thread_pool.h"
#include "tiletune/cpu_kernel.h"
