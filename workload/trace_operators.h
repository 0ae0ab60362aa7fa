// The problems of PyTorch's operators, from the arguments that its profiler records.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tiletune/v1/record.pb.h"
#include "workload/trace_events.h"

namespace tiletune::workload {

// Usually calls another product, but on an NPU it launches a kernel itself.
inline constexpr const char* kAtenMatmul = "aten::matmul";

// Whether an operator is known to compute a matmul or a softmax, be it modelled or not.
bool IsProduct(absl::string_view name);

struct TracedProblem {
  v1::Problem problem;
  std::string assumption;  // A note, if the event leaves a part of the problem open.
};

// The valid problem of an operator that IsProduct, or the reason why it has none.
absl::StatusOr<TracedProblem> ProblemOfEvent(TraceEvent event);

}  // namespace tiletune::workload
