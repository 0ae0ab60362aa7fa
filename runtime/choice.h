#pragma once

#include "absl/status/statusor.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune::runtime {

// The tiling that tiletune_prepare runs a problem with: what a daemon would answer that held only
// `known`, whatever its target. `known` has no tiling if the caller knows nothing.
absl::StatusOr<v1::Answer> ChooseTiling(const v1::Problem& problem, const v1::Answer& known,
                                        int most_cores);

}  // namespace tiletune::runtime
