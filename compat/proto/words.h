#pragma once

#include "base/status_macros.h"
#include "tiletune/words.h"
