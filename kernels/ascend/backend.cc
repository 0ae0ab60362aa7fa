#include "kernels/ascend/backend.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "api/json.h"
#include "base/status_macros.h"
#include "kernels/ascend/host/acl.h"
#include "kernels/ascend/host/runner.h"
#include "kernels/ascend/host/survey.h"
#include "kernels/ascend/spaces/spaces.h"
#include "kernels/ascend/stock/stock_kernel.h"
#include "kernels/probes.h"
#include "ops/constraints.h"
#include "ops/matmul/shape.h"
#include "tiletune/describe.h"

namespace tiletune::ascend {
namespace {

// A small W8A8 problem for `doctor`, with every part of the epilogue.
constexpr const char* kScaledProbe =
    R"({"m": 24, "n": 200, "k": 300, "dtype": "DTYPE_I8", "scales": "SCALES_CHANNEL_TOKEN", "bias": true, "b_format": "WEIGHT_FORMAT_NZ"})";

// Problems of real models on which the vendor is far from the chip's limits: a decode in W8A8, a
// narrow product and an unaligned one.
constexpr std::array kSearchedProblems = {
    R"({"m": 8, "n": 512, "k": 7168, "dtype": "DTYPE_I8", "scales": "SCALES_CHANNEL_TOKEN", "b_format": "WEIGHT_FORMAT_NZ"})",
    R"({"m": 4096, "n": 64, "k": 7168, "dtype": "DTYPE_BF16", "trans_b": true})",
    R"({"m": 3840, "n": 1152, "k": 538, "dtype": "DTYPE_BF16", "trans_b": true})"};

v1::Query MatmulQuery(const char* json) {
  v1::Query query;
  ParseJson(json, *query.mutable_problem()->mutable_matmul()).IgnoreError();
  return query;
}

// The name of the built-in kernel for a problem, which must be a matmul or a softmax.
const char* BuiltInKernel(const v1::Problem& problem) {
  return problem.has_matmul() ? "ascend_matmul" : "ascend_softmax";
}

// A memory budget at least as large as the buffer binds nothing, so it must not make another key.
void DropLooseBudgets(const Soc& soc, v1::Constraints& constraints) {
  if (constraints.max_l1_bytes() >= soc.l1_bytes) constraints.clear_max_l1_bytes();
  if (constraints.max_l0c_bytes() >= soc.l0c_bytes) constraints.clear_max_l0c_bytes();
  if (constraints.max_ub_bytes() >= soc.UsableUbBytes()) constraints.clear_max_ub_bytes();
}

std::string AdviceFor(const absl::Status& failure) {
  if (IsDeviceFault(failure)) {
    return "check the device with `npu-smi info`; jobs go to the other devices meanwhile";
  }
  if (absl::IsResourceExhausted(failure)) return "free some of the device's memory";
  return "the built-in kernels need CANN 9.0 or later (9.1 on the 950), and the stock operators "
         "do not; with such a toolkit, report this message";
}

class AscendBackend final : public Backend {
 public:
  explicit AscendBackend(BackendOptions options)
      : options_(std::move(options)), inventory_(ascend::Survey(options_)) {
    for (const SurveyedNpu& npu : inventory_.npus()) {
      Soc& soc = socs_.emplace_back(FindSocOrSibling(inventory_.soc()).value_or(Soc()));
      ApplyRuntimeFigures({npu.figures().begin(), npu.figures().end()}, soc);
    }
  }

  std::vector<v1::Device> Devices() const override {
    const auto size = [](int64_t bytes) { return DescribeBytes(static_cast<double>(bytes)); };
    std::vector<v1::Device> devices;
    for (int index = 0; const Soc& soc : socs_) {
      v1::Device& device = devices.emplace_back();
      device.set_physical_id(absl::StrCat(kDevicePrefix, inventory_.npus(index).physical_number()));
      device.set_id(absl::StrCat(kDevicePrefix, index++));
      device.set_target(soc.name);
      device.set_cores(soc.cube_cores);
      device.set_kernel_version(inventory_.built_in_version());
      device.set_description(absl::StrFormat(
          "%d vector cores, L1 %s, L0C %s, UB %s, L2 %s", soc.vector_cores, size(soc.l1_bytes),
          size(soc.l0c_bytes), size(soc.ub_bytes), size(soc.l2_bytes)));
      *device.mutable_confirmed_kernels() = inventory_.confirmed_kernels();
    }
    return devices;
  }

  Environment WorkerEnvironment() const override {
    const absl::StatusOr<Toolkit> toolkit = FindToolkit();
    return toolkit.ok() ? EnvironmentOf(*toolkit) : Environment();
  }

  std::vector<v1::Finding> Findings() const override {
    return {inventory_.findings().begin(), inventory_.findings().end()};
  }

  std::vector<v1::Finding> KernelFindings() const override {
    return {inventory_.kernel_findings().begin(), inventory_.kernel_findings().end()};
  }

  std::vector<std::string> RegisteredKernels() const override {
    std::vector<std::string> names;
    for (const auto& [name, path] : options_.kernels) {
      if (inventory_.kernels().contains(name)) names.push_back(name);
    }
    return names;
  }

  DoctorPlan PlanForDoctor() const override {
    std::vector<v1::Query> probes = StandardProbes();
    probes.push_back(MatmulQuery(kScaledProbe));
    for (const std::string& kernel : RegisteredKernels()) {
      for (v1::Query& probe : StandardProbes(/*with_epilogue=*/false)) {
        probe.set_kernel(kernel);
        probes.push_back(std::move(probe));
      }
    }
    for (const StockKernel& stock : StockKernels()) {
      for (const char* json : stock.probes)
        probes.emplace_back(MatmulQuery(json)).set_kernel(stock.description.name());
    }
    std::vector<v1::Query> searches(kSearchedProblems.size());
    std::ranges::transform(kSearchedProblems, searches.begin(), MatmulQuery);
    return {.probes = probes,
            .searches = searches,
            .family_of = StandardFamilyOf,
            .advice_for = AdviceFor};
  }

  bool Claims(absl::string_view target) const override {
    return absl::StartsWithIgnoreCase(target, "ascend");
  }

  absl::StatusOr<std::string> CanonicalTarget(absl::string_view name) const override {
    TT_ASSIGN_OR_RETURN(const Soc soc, Resolve(name));
    return soc.name;
  }

  // Any kernel name makes a key, so that a host without its library can serve its records.
  absl::Status Canonicalise(v1::Query& query) const override {
    TT_ASSIGN_OR_RETURN(const Soc soc, Resolve(query.target()));
    const v1::Problem& problem = query.problem();
    if (!problem.has_matmul() && !problem.has_softmax()) {
      return absl::InvalidArgumentError("an Ascend target has no kernel for " + Describe(problem));
    }
    if (problem.matmul().b_format() == v1::WEIGHT_FORMAT_NZ && problem.matmul().has_ldb()) {
      return absl::InvalidArgumentError("matmul.ldb cannot be given for NZ weights");
    }
    if (problem.matmul().b_format() == v1::WEIGHT_FORMAT_PACKED) {
      return absl::InvalidArgumentError(
          "matmul.b_format must be nd or nz on an Ascend target; packed is for a CPU");
    }
    if (IsSmooth(problem.matmul().activation())) {
      return absl::InvalidArgumentError(
          "matmul.activation must be none, relu or leaky_relu on an Ascend target");
    }
    query.set_target(soc.name);
    if (query.kernel().empty()) query.set_kernel(BuiltInKernel(problem));
    const StockKernel* stock = FindStockKernel(query.kernel());
    if (stock != nullptr) query.set_kernel(stock->description.name());
    const bool built_in = query.kernel() == BuiltInKernel(problem);
    if (query.kernel_version().empty() && std::ranges::count(socs_, soc.name, &Soc::name) > 0) {
      const auto registered = inventory_.kernels().find(query.kernel());
      if (built_in) query.set_kernel_version(inventory_.built_in_version());
      if (stock != nullptr) query.set_kernel_version(inventory_.stock_version());
      if (registered != inventory_.kernels().end()) {
        query.set_kernel_version(registered->second.version());
      }
    }
    if (stock != nullptr) TT_RETURN_IF_ERROR(stock->Canonicalise(soc, *query.mutable_problem()));
    v1::Constraints& constraints = *query.mutable_constraints();
    TT_ASSIGN_OR_RETURN(constraints, CanonicalConstraints(
                                         constraints, problem,
                                         problem.has_matmul() ? soc.cube_cores : soc.vector_cores));
    DropLooseBudgets(soc, constraints);
    // The built-in kernels and all softmaxes use no atomics, so each of their tilings is
    // deterministic.
    if (built_in || problem.has_softmax()) constraints.clear_deterministic();
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const override {
    TT_ASSIGN_OR_RETURN(const Soc soc, Resolve(key.target()));
    if (const StockKernel* stock = FindStockKernel(key.kernel()))
      return stock->make_space(key, soc);
    TT_ASSIGN_OR_RETURN(const KernelSupport support, SupportOf(key));
    return key.problem().has_matmul() ? MakeMatmulSpace(key, soc, support)
                                      : MakeSoftmaxSpace(key, soc, support);
  }

  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& device) const override {
    int32_t index = 0;
    if (!absl::SimpleAtoi(absl::StripPrefix(device.id(), kDevicePrefix), &index)) {
      return absl::InvalidArgumentError(absl::StrCat(device.id(), " is not an NPU"));
    }
    return MakeRunner(index, options_, PhysicalIdOf(device));
  }

 private:
  absl::StatusOr<Soc> Resolve(absl::string_view name) const {
    for (const Soc& soc : socs_) {
      if (absl::EqualsIgnoreCase(name, soc.name)) return soc;
    }
    return FindSoc(name);
  }

  absl::StatusOr<KernelSupport> SupportOf(const v1::Query& key) const {
    const char* built_in = BuiltInKernel(key.problem());
    if (key.kernel() == built_in) return KernelSupport();
    const auto found = inventory_.kernels().find(key.kernel());
    if (found == inventory_.kernels().end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("kernel \"", key.kernel(), "\" ",
                       options_.kernels.contains(key.kernel())
                           ? "could not be loaded; `tiletune doctor` says why"
                           : absl::StrCat("is neither ", built_in, ", ", StockOperatorNames(),
                                          " nor registered with this daemon")));
    }
    if (key.problem().matmul().has_scales()) {
      return absl::InvalidArgumentError(
          absl::StrCat("kernel \"", key.kernel(),
                       "\" cannot be given W8A8, since the kernel ABI has no scales"));
    }
    const RegisteredKernel& kernel = found->second;
    if ((key.problem().has_matmul() ? kernel.schedules() : kernel.softmax_templates()) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("kernel \"", key.kernel(), "\" declares no ",
                       key.problem().has_matmul() ? "matmul" : "softmax"));
    }
    return KernelSupport{.schedules = kernel.schedules(),
                         .matmul_templates = kernel.matmul_templates(),
                         .softmax_templates = kernel.softmax_templates(),
                         .built_in = false};
  }

  BackendOptions options_;
  Inventory inventory_;
  std::vector<Soc> socs_;  // The SoC of each of this host's NPUs.
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(const BackendOptions& options) {
  return std::make_unique<AscendBackend>(options);
}

}  // namespace tiletune::ascend
