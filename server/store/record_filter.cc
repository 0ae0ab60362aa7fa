#include "server/store/record_filter.h"

#include "api/field_rules.h"
#include "base/status_macros.h"
#include "ops/problem.h"

namespace tiletune {

absl::StatusOr<RecordFilter> RecordFilter::Create(const Catalog& catalog,
                                                  const v1::RecordFilter& filter) {
  // Ignoring a newer client's filter field would select too many records.
  TT_RETURN_IF_ERROR(RequireKnownFields("filter", filter));
  RecordFilter checked;
  checked.filter_ = filter;
  if (!filter.target().empty()) {
    TT_ASSIGN_OR_RETURN(*checked.filter_.mutable_target(),
                        catalog.CanonicalTarget(filter.target()));
  }
  if (!filter.op().empty() && FindOperator(filter.op()) == nullptr) {
    return absl::InvalidArgumentError("filter.op must be " + OperatorNames());
  }
  if (filter.has_problem()) {
    TT_ASSIGN_OR_RETURN(const v1::Problem canonical, CanonicalProblem(filter.problem()));
    checked.problem_ = canonical.SerializeAsString();
  }
  return checked;
}

}  // namespace tiletune
