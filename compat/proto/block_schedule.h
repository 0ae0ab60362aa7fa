#pragma once

#include "ops/matmul/block_schedule.h"
#include "proto/problem.h"
