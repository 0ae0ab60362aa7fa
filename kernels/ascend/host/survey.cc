#include "kernels/ascend/host/survey.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "api/finding.h"
#include "base/child_process.h"
#include "base/shared_library.h"
#include "base/status_macros.h"
#include "kernels/ascend/host/kernel_versions.h"
#include "kernels/ascend/host/npu.h"
#include "kernels/ascend/stock/confirmation.h"
#include "tiletune/ascend_kernel.h"

namespace tiletune::ascend {
namespace {

// The time limit of the survey's process. It trades patience with a runtime that is slow to start
// against how long a hung driver can hold up the daemon.
constexpr double kSurveySeconds = 120;

constexpr const char* kToolkitAdvice =
    "install CANN, and if it is not under /usr/local/Ascend, set ASCEND_HOME_PATH";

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

// Opens the first usable NPU that will open, to prove the driver. An NPU that is reserved for other
// work is never opened, since that would take some of its memory.
absl::Status OpenOne(const Acl& acl, int32_t count, const BackendOptions& options) {
  absl::Status status;
  for (int32_t index = 0; index < count; ++index) {
    if (!absl::c_linear_search(options.usable_devices, "all") &&
        !absl::c_linear_search(options.usable_devices, absl::StrCat(kDevicePrefix, index))) {
      continue;
    }
    status = SetDevice(acl, index).status();
    if (status.ok()) break;
  }
  return status;
}

// Counts the NPUs and describes them in `inventory`.
absl::StatusOr<std::string> CountDevices(const Toolkit& toolkit, const BackendOptions& options,
                                         bool& has_npu, Inventory& inventory) {
  TT_ASSIGN_OR_RETURN(const Acl acl, Acl::Load(toolkit));
  uint32_t count = 0;
  TT_RETURN_IF_ERROR(acl.Check(acl.aclrtGetDeviceCount(&count), "aclrtGetDeviceCount"));
  if (count == 0) return absl::NotFoundError("the runtime sees no NPU");
  has_npu = true;
  TT_RETURN_IF_ERROR(OpenOne(acl, static_cast<int32_t>(count), options));
  TT_ASSIGN_OR_RETURN(const Soc soc, SocOf(acl, 0));
  inventory.set_soc(soc.ChipName());
  inventory.set_built_in_version(BuiltInVersion(toolkit));
  inventory.set_stock_version(StockVersion(toolkit));
  for (uint32_t index = 0; index < count; ++index) {
    SurveyedNpu& npu = *inventory.add_npus();
    npu.set_physical_number(acl.PhysicalNumberOf(static_cast<int32_t>(index)));
    for (const int64_t figure : acl.ReadFigures(index)) npu.add_figures(figure);
  }
  return absl::StrCat(count, " x ", soc.name);
}

void ConfirmFormats(const Toolkit& toolkit, Inventory& inventory) {
  for (const StockKernel& stock : StockKernels()) {
    if (!stock.description.NeedsConfirmation()) continue;
    const absl::StatusOr<std::string> result = ConfirmBankFormat(toolkit, stock);
    if (result.ok()) inventory.add_confirmed_kernels(stock.description.name());
    v1::Finding& finding = *inventory.add_kernel_findings() =
        MakeFinding(stock.description.name() + " format", result, "");
    // An unconfirmed format costs only its operator, and nothing that a user could mend.
    if (!result.ok()) finding.set_result(v1::STEP_RESULT_ABSENT);
  }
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
  const absl::StatusOr<std::string> devices = CountDevices(*toolkit, options, has_npu, inventory);
  AddFinding(inventory, has_npu, "devices", devices,
             "see that the driver is installed or mounted, that `npu-smi info` works for this "
             "user, and that ASCEND_RT_VISIBLE_DEVICES hides nothing");
  if (devices.ok()) ConfirmFormats(*toolkit, inventory);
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
  const absl::StatusOr<Toolkit> toolkit = FindToolkit();
  if (!toolkit.ok()) return SurveyInThisProcess(options);
  std::vector<std::string> command = options.ToArguments();
  command.insert(command.begin(), options.survey_program);
  const absl::StatusOr<Captured> result =
      RunAndCapture(command, {kInventoryFd}, kSurveySeconds, EnvironmentOf(*toolkit));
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
