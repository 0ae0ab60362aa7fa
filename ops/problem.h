// Functions that take any problem, whatever its operator.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune {

// Validates a problem, fills in its defaults and removes what has no effect, so that equal problems
// are equal messages. An error names the field.
absl::StatusOr<v1::Problem> CanonicalProblem(const v1::Problem& problem);

// Makes a problem canonical as CanonicalProblem does, but in place.
absl::Status CanonicaliseProblem(v1::Problem& problem);

// The size of a canonical problem's inputs and outputs together.
int64_t OperandBytes(const v1::Problem& problem);

}  // namespace tiletune
