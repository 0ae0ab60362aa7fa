// The kernels of torch_npu's trace_view.json.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "workload/trace_events.h"
#include "workload/trace_timeline.h"

namespace tiletune::workload {

// torch_npu gives a kernel no number that its launch shares. It draws a "flow" instead: one event
// at the start of the operator, and one at the start of the kernel. Takes events in any order.
class NpuKernels {
 public:
  explicit NpuKernels(Timeline& timeline) : timeline_(timeline) {}

  // Returns false if the event is neither a task of an NPU nor a part of such a flow.
  bool Take(const TraceEvent& event);

  bool empty() const { return kernels_.empty(); }

  // Gives the kernels to the timeline, and returns the time of all.
  double Flush();

  // The type that the timeline knows by this number, such as MatMulV3.
  const std::string& TypeNumbered(int number) const { return types_[number]; }

 private:
  using Place = std::tuple<int, double>;  // A thread's number, and a time.
  struct Kernel {
    Place place;
    double duration_us;
    int type;
  };

  Place PlaceOf(const TraceEvent& event);

  Timeline& timeline_;
  std::vector<Kernel> kernels_;
  absl::flat_hash_map<std::string, int> threads_, type_numbers_;
  std::vector<std::string> types_;
  absl::flat_hash_map<std::string, int64_t> flows_;  // The correlation of each flow's id.
  absl::flat_hash_map<Place, int64_t> flow_ends_;
};

}  // namespace tiletune::workload
