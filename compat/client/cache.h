#pragma once

#include "client/client.h"
#include "client/problem_key.h"
#include "tiletune/cache.h"
