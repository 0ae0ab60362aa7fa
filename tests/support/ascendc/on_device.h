// Included first when clang's CUDA mode checks `__aicore__`. It lets a kernel call the stand-in,
// whose functions have no such mark, and replaces a launch by one that calls nothing.
#pragma once

// The standard library comes first, so that it stays out of a kernel's reach, as on the device.
#include <bits/stdc++.h>

#pragma clang force_cuda_host_device begin
#include "kernel_operator.h"
#include "lib/matmul_intf.h"
#pragma clang force_cuda_host_device end

// Taking a kernel's address makes clang instantiate it, which host code may do without calling it.
#undef TILETUNE_LAUNCH
#define TILETUNE_LAUNCH(cores, kernel, ...) \
  [] __attribute__((device)) () { static_cast<void>(&kernel); }
