#pragma once

#include "api/limits.h"
