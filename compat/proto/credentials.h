#pragma once

#include "tiletune/credentials.h"
