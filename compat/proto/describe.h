#pragma once

#include "api/field_text.h"
#include "tiletune/describe.h"
