#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/cli/invocation.h"

namespace tiletune::cli {

// Refuses a command whose output would take the place of a database, under any of its names, or of
// a file that SQLite keeps beside one. A backup may replace a database that is not in use, since
// that is what an earlier backup is.
absl::Status RequireHarmlessOutput(const Invocation& invocation);

}  // namespace tiletune::cli
