// Records the times of many candidates of some layers' shapes, for searches to be replayed on.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernels/catalog.h"
#include "server/tuning/device.h"

namespace tiletune::bench {

struct TimedShape {
  int layer = 0;
  v1::Query key;
  std::unique_ptr<Space> space;
  std::vector<v1::Tiling> tilings;         // In the order of Space::Candidates.
  std::map<std::string, double> times_us;  // By the tiling's identity.
  v1::Tiling best;
  double best_us = 0;
};

// Times the first candidates of a shape, and a random sample of the rest: `count` in all, or every
// one if there are no more. `device` must be prepared for the shape.
absl::Status Record(Device& device, size_t count, TimedShape& shape);

}  // namespace tiletune::bench
