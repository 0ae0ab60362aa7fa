#pragma once

#include "ops/violations.h"
