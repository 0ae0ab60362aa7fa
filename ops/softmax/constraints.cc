#include "ops/softmax/constraints.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "ops/softmax/tiling_rules.h"

namespace tiletune {

absl::Status KeepSoftmaxConstraints(const v1::Constraints& given, const SoftmaxShape& shape,
                                    v1::Constraints& kept) {
  if (given.has_max_ub_bytes()) kept.set_max_ub_bytes(given.max_ub_bytes());
  if (given.softmax_templates().empty()) return absl::OkStatus();
  int suitable = 0;
  for (int value = 1; value <= v1::SoftmaxTemplate_MAX; ++value) {
    const auto algorithm = static_cast<v1::SoftmaxTemplate>(value);
    if (WorksOnColumns(algorithm) != (shape.a0 > 1)) continue;
    ++suitable;
    if (absl::c_linear_search(given.softmax_templates(), value)) {
      kept.add_softmax_templates(algorithm);
    }
  }
  if (kept.softmax_templates().empty()) {
    return absl::InvalidArgumentError(absl::StrCat("constraints.softmax_templates needs an ",
                                                   shape.a0 > 1 ? "ARA" : "AR",
                                                   " template for this shape and axis"));
  }
  if (kept.softmax_templates_size() == suitable) kept.clear_softmax_templates();
  return absl::OkStatus();
}

void CheckConstraints(const v1::Constraints& constraints, const v1::SoftmaxTiling& tiling,
                      Violations& violations) {
  CheckCoresAndBuffering(constraints, tiling.used_cores(), tiling.double_buffer(), violations);
  violations.Require(constraints.softmax_templates().empty() ||
                         absl::c_linear_search(constraints.softmax_templates(), tiling.template_()),
                     "%s is not among constraints.softmax_templates",
                     v1::SoftmaxTemplate_Name(tiling.template_()));
}

}  // namespace tiletune
