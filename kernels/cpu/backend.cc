#include "kernels/cpu/backend.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/runner.h"
#include "kernels/cpu/spaces.h"
#include "kernels/probes.h"
#include "ops/constraints.h"
#include "tiletune/describe.h"

namespace tiletune::cpu {
namespace {

const char* BuiltInKernel(const v1::Problem& problem) {
  return problem.has_matmul() ? "cpu_matmul" : "cpu_softmax";
}

absl::Status UnknownKernel(const v1::Query& query) {
  return absl::InvalidArgumentError(
      absl::StrCat("kernel \"", query.kernel(), "\" is unknown; a CPU runs this with ",
                   BuiltInKernel(query.problem()), ", or with a kernel of your own (--load)"));
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(KernelFactory make_kernel) : make_kernel_(std::move(make_kernel)) {}

  std::vector<v1::Device> Devices() const override {
    const auto size = [](int64_t bytes) { return DescribeBytes(static_cast<double>(bytes)); };
    v1::Device device;
    device.set_id("cpu");
    device.set_target(host_name_);
    device.set_cores(host_.cores);
    device.set_kernel_version(version_);
    device.set_description(
        absl::StrFormat("%d-lane vectors%s, L1 %s, L2 %s, L3 %s", host_.isa.lanes,
                        (host_.isa.extensions & kAmx) != 0 ? ", AMX" : "", size(host_.l1_bytes),
                        size(host_.l2_bytes), size(host_.l3_bytes)));
    return {device};
  }

  DoctorPlan PlanForDoctor() const override {
    return {.probes = StandardProbes(), .family_of = StandardFamilyOf};
  }

  bool Claims(absl::string_view target) const override {
    return absl::StartsWithIgnoreCase(target, "cpu");
  }

  absl::StatusOr<std::string> CanonicalTarget(absl::string_view name) const override {
    TT_ASSIGN_OR_RETURN(const Target target, Resolve(name));
    return target.Name();
  }

  // Any kernel name makes a key, so that a daemon without a kernel's code can serve its records.
  absl::Status Canonicalise(v1::Query& query) const override {
    int cores = host_.cores;
    if (query.target() != host_name_) {
      TT_ASSIGN_OR_RETURN(const Target target, Resolve(query.target()));
      query.set_target(target.Name());
      cores = target.cores;
    }
    if (query.kernel().empty()) query.set_kernel(BuiltInKernel(query.problem()));
    if (query.kernel() == BuiltInKernel(query.problem())) {
      TT_RETURN_IF_ERROR(RequireSupported(query.problem()));
      if (query.kernel_version().empty() && query.target() == host_name_)
        query.set_kernel_version(version_);
    } else if (query.kernel() == "cpu_matmul" || query.kernel() == "cpu_softmax") {
      return UnknownKernel(query);
    }
    TT_ASSIGN_OR_RETURN(*query.mutable_constraints(),
                        CanonicalConstraints(query.constraints(), query.problem(), cores));
    query.mutable_constraints()->clear_deterministic();  // Every CPU tiling is deterministic.
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const override {
    if (key.kernel() != BuiltInKernel(key.problem())) return UnknownKernel(key);
    TT_ASSIGN_OR_RETURN(const Target target, Resolve(key.target()));
    return key.problem().has_matmul() ? MakeMatmulSpace(key, target)
                                      : MakeSoftmaxSpace(key, target);
  }

  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& /*device*/) const override {
    return MakeRunner(host_, make_kernel_);
  }

 private:
  absl::StatusOr<Target> Resolve(absl::string_view name) const {
    if (absl::EqualsIgnoreCase(name, host_name_) || absl::EqualsIgnoreCase(name, "cpu"))
      return host_;
    return ParseTarget(name);
  }

  KernelFactory make_kernel_;
  Target host_ = HostTarget();
  std::string host_name_ = host_.Name();
  std::string version_ = KernelVersion();
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(KernelFactory make_kernel) {
  return std::make_unique<CpuBackend>(std::move(make_kernel));
}

}  // namespace tiletune::cpu
