#pragma once

#include "kernels/catalog.h"

namespace tiletune::worker {

// The whole of a worker process, given its arguments: it serves the daemon's requests for one
// device until the daemon goes. Returns the exit status.
int Serve(const Catalog& catalog, int argc, const char* const* argv);

}  // namespace tiletune::worker
