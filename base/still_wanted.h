#pragma once

#include <functional>

#include "absl/status/status.h"

namespace tiletune {

// Fails once a call's caller has left, or the daemon is stopping. Long work asks it often, and
// gives up with its error.
using StillWanted = std::function<absl::Status()>;

}  // namespace tiletune
