// Streams the events of a trace in Chrome's format, as PyTorch's profiler writes it.
#pragma once

#include <cstdint>
#include <streambuf>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tiletune::workload {

struct TraceEvent {
  std::string name;
  std::string category;
  double start_us = 0, duration_us = 0;
  // Each of these has an item for each of the operator's arguments, if it was recorded.
  std::vector<std::vector<double>> sizes, strides;
  std::vector<std::string> types, scalars;
};

// Calls `visit` with each event and the number of the line on which it ends, in constant memory.
absl::Status ForEachEvent(std::streambuf& file,
                          absl::FunctionRef<absl::Status(const TraceEvent&, int64_t)> visit);

}  // namespace tiletune::workload
