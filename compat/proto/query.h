#pragma once

#include "ops/key.h"
