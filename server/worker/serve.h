#pragma once

#include "kernels/catalog.h"

namespace tiletune::worker {

// The `main` of a worker process. Its arguments are a device's id, its target, and the back ends'
// options. It serves the daemon's requests for that device until the daemon goes, and returns the
// exit status.
int Serve(MakeBackends make_backends, int argc, const char* const* argv);

}  // namespace tiletune::worker
