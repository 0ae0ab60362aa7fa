#pragma once

#include "kernels/space.h"
#include "server/tuning/device.h"
#include "server/tuning/job_settings.h"
#include "server/tuning/pace.h"

namespace tiletune {

// Runs a job to its end on a worker that stays alive, and that takes its tiling with each launch.
JobResult RunResident(const JobSettings& settings, const Space& space, Device& device,
                      const Pace& pace = {});

}  // namespace tiletune
