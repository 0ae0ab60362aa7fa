#pragma once

#include "api/finding.h"
