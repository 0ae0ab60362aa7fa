#pragma once

#include "base/child_process.h"
#include "tiletune/private_daemon.h"
