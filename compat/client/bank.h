#pragma once

#include "tiletune/bank.h"
