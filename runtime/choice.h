#pragma once

#include "absl/status/statusor.h"
#include "kernels/cpu/target.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune::cpu {

// The tiling that tiletune_prepare runs a problem with, given what the caller knows. `known` has no
// tiling if the caller knows nothing.
absl::StatusOr<v1::Answer> ChooseTiling(const v1::Problem& problem, const v1::Answer& known,
                                        const Target& target);

}  // namespace tiletune::cpu
