#pragma once

#include "base/files.h"
#include "proto/credentials.h"
#include "tiletune/client.h"
