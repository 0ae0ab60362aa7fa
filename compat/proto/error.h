#pragma once

#include "api/error.h"
