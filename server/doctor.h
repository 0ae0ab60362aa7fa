#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "kernels/catalog.h"
#include "server/jobs/scheduler.h"
#include "server/still_wanted.h"

namespace tiletune {

// The call Diagnose, which service.proto documents. The diagnosis stops if `report` fails.
absl::Status Diagnose(const Catalog& catalog, const SchedulerOptions& options,
                      const std::string& target,
                      const std::function<absl::Status(const v1::Finding&)>& report,
                      const StillWanted& still_wanted);

}  // namespace tiletune
