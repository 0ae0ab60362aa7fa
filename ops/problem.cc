#include "ops/problem.h"

#include "api/field_rules.h"
#include "base/status_macros.h"
#include "ops/operator.h"

namespace tiletune {

absl::Status CanonicaliseProblem(v1::Problem& problem) {
  TT_RETURN_IF_ERROR(RequireKnownFields("problem", problem));
  return OperatorOf(problem).Canonicalise(problem);
}

absl::StatusOr<v1::Problem> CanonicalProblem(const v1::Problem& problem) {
  v1::Problem canonical = problem;
  TT_RETURN_IF_ERROR(CanonicaliseProblem(canonical));
  return canonical;
}

int64_t OperandBytes(const v1::Problem& problem) {
  return OperatorOf(problem).OperandBytes(problem);
}

}  // namespace tiletune
