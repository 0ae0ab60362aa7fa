#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "kernels/catalog.h"
#include "server/jobs/scheduler.h"

namespace tiletune {

// Does what Diagnose in service.proto lays down. It stops at the first error of `report`.
absl::Status Diagnose(const Catalog& catalog, const SchedulerOptions& options,
                      const std::string& target,
                      const std::function<absl::Status(const v1::Finding&)>& report);

}  // namespace tiletune
