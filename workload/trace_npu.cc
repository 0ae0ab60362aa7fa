#include "workload/trace_npu.h"

#include "absl/strings/match.h"

namespace tiletune::workload {
namespace {

// Tasks such as EVENT_WAIT only wait, and would count the time of other streams again. Those that
// compute are spelt AI_CORE, MIX_AIV, KERNEL_AIVEC and so on.
bool Computes(absl::string_view task_type) {
  return absl::StartsWith(task_type, "AI_") || absl::StrContains(task_type, "_AI");
}

// A kernel that aclnn launched is named like aclnnMatmul_MatMulV3Common_MatMulV3, and a compiled
// variant like MatMulV3_ND_ND_FP16.
std::string TypeOfKernel(const std::string& name) {
  return absl::StartsWith(name, "aclnn") ? name.substr(name.rfind('_') + 1)
                                         : name.substr(0, name.find('_'));
}

}  // namespace

NpuKernels::Place NpuKernels::PlaceOf(const TraceEvent& event) {
  return {threads_.emplace(event.thread, threads_.size()).first->second,
          event.start_us.value_or(0)};
}

bool NpuKernels::Take(const TraceEvent& event) {
  if (event.category == "async_npu") {
    const int64_t correlation = flows_.emplace(event.id, flows_.size()).first->second;
    if (event.phase == "f") flow_ends_[PlaceOf(event)] = correlation;
    if (event.phase == "s") {
      timeline_.AddLaunch(
          {.thread = event.thread, .start_us = event.start_us, .correlation = correlation});
    }
    return true;
  }
  if (Computes(event.task_type)) {
    const auto [type, is_new] = type_numbers_.emplace(TypeOfKernel(event.name), types_.size());
    if (is_new) types_.push_back(type->first);
    kernels_.push_back(
        {.place = PlaceOf(event), .duration_us = event.duration_us, .type = type->second});
  }
  return !event.task_type.empty();
}

double NpuKernels::Flush() {
  double all_us = 0;
  for (const Kernel& kernel : kernels_) {
    TraceEvent event = {.duration_us = kernel.duration_us};
    if (const auto end = flow_ends_.find(kernel.place); end != flow_ends_.end())
      event.correlation = end->second;
    timeline_.AddKernel(event, kernel.type);
    all_us += kernel.duration_us;
  }
  return all_us;
}

}  // namespace tiletune::workload
