#pragma once

#include "api/field_rules.h"
