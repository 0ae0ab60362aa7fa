#pragma once

#include "client/cli/invocation.h"

namespace tiletune::run {

// `tiletune run`. Returns the exit code, unless the command's signal ends this process too. Call it
// before any thread is started.
int RunProgram(const cli::Invocation& invocation);

}  // namespace tiletune::run
