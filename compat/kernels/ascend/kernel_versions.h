#pragma once

#include "base/files.h"
#include "base/fingerprint.h"
#include "base/status_macros.h"
#include "kernels/ascend/runtime/kernel_versions.h"
#include "kernels/ascend/toolkit.h"
