#pragma once

#include "api/field_text.h"
