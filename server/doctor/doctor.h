#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "base/still_wanted.h"
#include "kernels/catalog.h"
#include "server/jobs/scheduler.h"

namespace tiletune {

// The call Diagnose, which service.proto documents. The diagnosis stops if `send` fails.
absl::Status Diagnose(const Catalog& catalog, const SchedulerOptions& options,
                      const v1::DiagnoseRequest& request,
                      const std::function<absl::Status(const v1::Finding&)>& send,
                      const StillWanted& still_wanted);

}  // namespace tiletune
