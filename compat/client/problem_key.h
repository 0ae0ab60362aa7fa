#pragma once

#include "ops/problem_key.h"
