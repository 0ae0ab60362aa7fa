// What the functions of the C ABI share.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/catalog.h"

namespace tiletune::runtime {

// Runs the body of a function, and turns its failure into a code and this thread's last error.
int32_t Report(absl::FunctionRef<absl::Status()> body);

// Report, for a body that takes locks. A fork waits for such bodies, since its child would inherit
// the locks without the threads that release them.
int32_t ReportBetweenForks(absl::FunctionRef<absl::Status()> body);

absl::Status RequireGiven(const char* name, const void* pointer);

// The daemon's back ends, without any device but the CPU.
const Catalog& HostCatalog();

}  // namespace tiletune::runtime
