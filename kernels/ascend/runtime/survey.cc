#include "kernels/ascend/runtime/survey.h"

#include "absl/strings/str_cat.h"
#include "api/finding.h"
#include "base/child_process.h"
#include "base/shared_library.h"
#include "base/status_macros.h"
#include "kernels/ascend/runtime/kernel_versions.h"
#include "kernels/ascend/runtime/npu.h"
#include "tiletune/ascend_kernel.h"

namespace tiletune::ascend {
namespace {

// The time limit of the survey's process. It trades patience with a runtime that is slow to start
// against how long a hung driver can hold up the daemon.
constexpr double kSurveySeconds = 120;

constexpr const char* kToolkitAdvice =
    "install CANN 9.0 or later, and source its set_env.sh before starting the daemon";

// Records the result of one step of the survey. A step that fails but is not `needed` is reported
// as absent and without advice, since a host without an NPU needs no driver or toolkit.
void AddFinding(Inventory& inventory, bool needed, const std::string& step,
                const absl::StatusOr<std::string>& result, const std::string& advice) {
  v1::Finding& finding = *inventory.add_findings() = MakeFinding(step, result, advice);
  if (!result.ok() && !needed) {
    finding.set_result(v1::STEP_RESULT_ABSENT);
    finding.clear_advice();
  }
}

// Counts the NPUs and describes them in `inventory`. The NPUs of a host are all of one kind, so the
// first one that opens describes all of them.
absl::StatusOr<std::string> CountDevices(const Toolkit& toolkit, bool& has_npu,
                                         Inventory& inventory) {
  TT_ASSIGN_OR_RETURN(const Acl acl, Acl::Load(toolkit));
  uint32_t count = 0;
  TT_RETURN_IF_ERROR(acl.Check(acl.aclrtGetDeviceCount(&count), "aclrtGetDeviceCount"));
  absl::StatusOr<Soc> soc = absl::NotFoundError("the runtime sees no NPU");
  has_npu = has_npu || count > 0;
  for (uint32_t index = 0; index < count; ++index) {
    soc = SetDevice(acl, static_cast<int32_t>(index));
    if (!soc.ok()) continue;
    inventory.set_devices(static_cast<int32_t>(count));
    inventory.set_soc(soc->name);
    for (const int64_t figure : acl.ReadFigures(index)) inventory.add_figures(figure);
    inventory.set_built_in_version(BuiltInVersion(toolkit));
    inventory.set_stock_version(StockVersion(toolkit));
    return absl::StrCat(count, " x ", soc->name);
  }
  return soc.status();
}

absl::StatusOr<std::string> Register(const Toolkit& toolkit, const std::string& name,
                                     const std::string& path, Inventory& inventory) {
  TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open(path));
  decltype(&tiletune_kernel_info) get_info = nullptr;
  TT_RETURN_IF_ERROR(library.Find("tiletune_kernel_info", get_info));
  const TiletuneKernelInfo* info = get_info();
  if (info == nullptr || info->abi_version != TILETUNE_ABI_VERSION) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " does not declare abi_version ", TILETUNE_ABI_VERSION));
  }
  TT_ASSIGN_OR_RETURN(const std::string version, RegisteredVersion(toolkit, path));
  RegisteredKernel& kernel = (*inventory.mutable_kernels())[name];
  kernel.set_version(version);
  kernel.set_schedules(info->schedules);
  kernel.set_matmul_templates(info->matmul_templates);
  kernel.set_softmax_templates(info->softmax_templates);
  return absl::StrCat(path, ", version ", version);
}

}  // namespace

Inventory SurveyInThisProcess(const BackendOptions& options) {
  Inventory inventory;
  const std::optional<std::string> driver = FindDriver();
  bool has_npu = driver.has_value();
  AddFinding(inventory, false, "driver",
             driver ? absl::StatusOr<std::string>("Ascend driver " + *driver)
                    : absl::NotFoundError("there is no NPU device node, /dev/davinci0 or the like"),
             "");
  const absl::StatusOr<Toolkit> toolkit = FindToolkit();
  if (!toolkit.ok()) {
    AddFinding(inventory, has_npu, "toolkit", toolkit.status(), kToolkitAdvice);
    for (const auto& [name, path] : options.kernels) {
      *inventory.add_kernel_findings() =
          MakeFinding("kernel " + name, toolkit.status(), kToolkitAdvice);
    }
    return inventory;
  }
  AddFinding(inventory, has_npu, "toolkit",
             absl::StrCat("CANN ", toolkit->version, " in ", toolkit->root.string()), "");
  const absl::StatusOr<std::string> devices = CountDevices(*toolkit, has_npu, inventory);
  AddFinding(
      inventory, has_npu, "devices", devices,
      "source the toolkit's set_env.sh, and see that `npu-smi info` works for this user and that "
      "ASCEND_RT_VISIBLE_DEVICES hides nothing");
  for (const auto& [name, path] : options.kernels) {
    *inventory.add_kernel_findings() =
        MakeFinding("kernel " + name, Register(*toolkit, name, path, inventory),
                    "build it against <tiletune/ascend_kernel.h>, as docs/ascend-kernels.md shows");
  }
  return inventory;
}

Inventory Survey(const BackendOptions& options) {
  if (options.survey_program.empty()) return {};
  // Without a toolkit the survey only reads files, so it needs no process of its own.
  if (!FindToolkit().ok()) return SurveyInThisProcess(options);
  std::vector<std::string> command = options.ToArguments();
  command.insert(command.begin(), options.survey_program);
  const absl::StatusOr<Captured> result = RunAndCapture(command, {kInventoryFd}, kSurveySeconds);
  Inventory inventory;
  if (result.ok() && !result->output.empty() && inventory.ParseFromString(result->output)) {
    return inventory;
  }
  AddFinding(
      inventory, true, "devices",
      result.ok() ? absl::AbortedError("the survey " + DescribeExit(result->wait_status))
                  : result.status(),
      "see that `npu-smi info` works, that driver and toolkit are of matching versions, and that "
      "the registered kernels load");
  return inventory;
}

}  // namespace tiletune::ascend
