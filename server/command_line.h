#pragma once

#include "kernels/backend.h"

namespace tiletune {

// The `main` of tiletuned: reads the flags and the configuration file, serves with these back ends,
// and returns the exit status.
int DaemonMain(MakeBackends make_backends, int argc, const char* const* argv);

}  // namespace tiletune
