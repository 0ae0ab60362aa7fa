#pragma once

#include "api/timestamp.h"
