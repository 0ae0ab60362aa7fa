#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// One step of a diagnosis. `result` is what the step found, and `advice` is kept only if it failed.
inline v1::Finding MakeFinding(const std::string& step, const absl::StatusOr<std::string>& result,
                               const std::string& advice) {
  v1::Finding finding;
  finding.set_step(step);
  finding.set_result(result.ok() ? v1::STEP_RESULT_OK : v1::STEP_RESULT_FAILED);
  finding.set_detail(result.value_or(std::string(result.status().message())));
  if (!result.ok()) finding.set_advice(advice);
  return finding;
}

}  // namespace tiletune
