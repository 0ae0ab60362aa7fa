// The files that people bring as workloads, and that no reader takes.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tiletune::workload {

// Fails, with the format's name and what to give instead, if a file's first bytes are of such a
// file.
absl::Status RefuseOtherFormats(absl::string_view start);

}  // namespace tiletune::workload
