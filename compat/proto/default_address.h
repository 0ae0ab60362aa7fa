#pragma once

#include "api/default_address.h"
