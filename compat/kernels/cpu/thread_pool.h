#pragma once

#include "tiletune/cpu_thread_pool.h"
