#pragma once

#include "client/client.h"
#include "tiletune/bundle.h"
