#pragma once

#include <memory>

#include "kernels/space.h"
#include "kernels/user/library.h"

namespace tiletune::user {

// The space of a loaded kernel's knobs. Fails if the kernel does not take the key's problem.
// `library` and `kernel` must outlive the space.
absl::StatusOr<std::unique_ptr<Space>> MakeKnobSpace(const Library& library, const Kernel& kernel,
                                                     const v1::Query& key);

// The space of a kernel whose code this daemon lacks. It accepts any well-formed knobs, and its
// default has none, which leaves them to the kernel.
std::unique_ptr<Space> MakeUnloadedSpace(const v1::Query& key);

}  // namespace tiletune::user
