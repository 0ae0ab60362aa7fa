#pragma once

#include "kernels/catalog.h"

namespace tiletune::worker {

using MakeBackends = std::vector<std::unique_ptr<Backend>> (*)(const BackendOptions&);

// The whole of a worker process, given a device's id and target and the back ends' options as
// arguments. It serves the daemon's requests for one
// device until the daemon goes. Returns the exit status.
int Serve(MakeBackends make_backends, int argc, const char* const* argv);

}  // namespace tiletune::worker
