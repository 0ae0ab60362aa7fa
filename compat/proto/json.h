#pragma once

#include "api/json.h"
