// Streams the events of a trace in Chrome's format, as PyTorch's profiler writes it.
#pragma once

#include <cstdint>
#include <optional>
#include <streambuf>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tiletune::workload {

struct TraceEvent {
  std::string name;
  std::string category;
  std::string phase, id;  // The two events of a flow share an id.
  std::string task_type;  // Of a task on an NPU.
  std::string thread;     // With its process.
  std::optional<double> start_us;
  double duration_us = 0;
  std::optional<int64_t> correlation;  // The number that a kernel shares with its launch.
  // Each of these has an item for each of the operator's arguments, if it was recorded.
  std::vector<std::vector<double>> sizes, strides;
  std::vector<std::string> types, scalars;
};

// Calls `visit` with each event and the number of the line on which it ends, in constant memory.
// The trace is an object with "traceEvents", or only the array of its events.
absl::Status ForEachEvent(std::streambuf& file,
                          absl::FunctionRef<void(const TraceEvent&, int64_t)> visit);

}  // namespace tiletune::workload
