#include "kernels/ascend/host/runner.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/ascend/host/kernel_call.h"
#include "kernels/ascend/host/kernel_versions.h"
#include "kernels/ascend/host/npu.h"
#include "kernels/ascend/host/plans.h"
#include "kernels/ascend/host/timer_exam.h"
#include "kernels/ascend/host/utilisation_watch.h"
#include "kernels/ascend/spaces/spaces.h"
#include "kernels/ascend/stock/stock_call.h"
#include "kernels/stock_operator.h"
#include "ops/matmul/reference.h"
#include "ops/operator.h"
#include "ops/reference/test_case.h"

namespace tiletune::ascend {
namespace {

// The workspace that the vendor's libraries expect of a registered kernel's launch on the 910B.
constexpr int64_t kSystemWorkspaceBytes = 16 * kMiB;

// The vendor states no accuracy for the 910B's vector exponential and division, so an NPU is
// allowed ten times the CPU's relative error.
constexpr double kFunctionError = 1e-4;

absl::Status NothingPrepared() { return absl::FailedPreconditionError("no problem is prepared"); }

class AscendRunner final : public Runner {
 public:
  AscendRunner(int32_t index, BackendOptions options, std::string physical_id)
      : index_(index), physical_id_(std::move(physical_id)), options_(std::move(options)) {}

  absl::Status UseBank(const std::string& file, std::span<const std::string> entries) override {
    if (npu_ != nullptr || options_.kernel_cache.empty()) {
      return absl::FailedPreconditionError(
          "a bank needs a fresh worker, and tiletuned --kernel-cache");
    }
    // The private bank's folder is named for the device, whose lock keeps other daemons out of it.
    return UsePrivateBank(std::filesystem::absolute(options_.kernel_cache) / "banks" /
                              absl::StrCat(HostName(), "-", physical_id_),
                          file, entries);
  }

  absl::Status Build(const v1::Query& key) override { return Open(key); }

  absl::Status Compile(const v1::Query& key, const std::string& variant) override {
    TT_RETURN_IF_ERROR(Open(key));
    return npu_->compiler().Build(SpecOf(key, variant));
  }

  absl::Status Prepare(const v1::Query& key, uint32_t seed) override {
    Release();
    TT_RETURN_IF_ERROR(Open(key));
    auto trial = std::make_unique<Trial>();
    trial->key = key;
    const v1::Problem& problem = key.problem();
    trial->test_case = MakeTestCase(problem, seed, kFunctionError);
    const std::vector<int64_t> sizes = trial->test_case->InputBytes();
    for (int i = 0; i < std::ssize(sizes); ++i) {
      std::vector<std::byte> input(sizes[i]);
      trial->test_case->FillInput(i, input);
      if (i == check::kInputB && problem.matmul().b_format() == v1::WEIGHT_FORMAT_NZ) {
        input = ToNz(MatmulFacts(problem.matmul(), npu_->soc()), input);
      }
      TT_ASSIGN_OR_RETURN(trial->inputs.emplace_back(), DeviceBuffer::Upload(npu_->acl(), input));
    }
    trial->result.resize(trial->test_case->OutputBytes());
    TT_ASSIGN_OR_RETURN(trial->output,
                        DeviceBuffer::Allocate(npu_->acl(), std::ssize(trial->result)));
    if (IsRegistered(key)) {
      TT_ASSIGN_OR_RETURN(trial->system_workspace,
                          DeviceBuffer::Allocate(npu_->acl(), kSystemWorkspaceBytes));
    }
    trial_ = std::move(trial);
    return IsStock(key) ? MakeStockCall() : absl::OkStatus();
  }

  void Release() override { trial_.reset(); }

  absl::StatusOr<double> Check(const v1::Tiling& tiling) override {
    TT_RETURN_IF_ERROR(Bind(tiling));
    return CheckBound();
  }

  absl::StatusOr<double> Time(const v1::Tiling& tiling, int launches) override {
    TT_RETURN_IF_ERROR(Bind(tiling));
    return TimeBound(launches);
  }

  absl::StatusOr<double> CheckRival() override {
    TT_RETURN_IF_ERROR(MakeStockCall());
    return CheckBound();
  }

  absl::StatusOr<double> TimeRival(int launches) override {
    TT_RETURN_IF_ERROR(MakeStockCall());
    return TimeBound(launches);
  }

  // The exam times whatever was launched last.
  std::vector<v1::Finding> Examine() override {
    if (trial_ == nullptr || (!trial_->kernel && trial_->stock == nullptr)) return {};
    const auto enqueue = [&] {
      TT_RETURN_IF_ERROR(Plan(1));
      return Enqueue();
    };
    return ExamineTiming(*npu_, index_, enqueue, trial_->inputs[0]);
  }

  bool WasBusy() const override { return was_busy_; }

 private:
  struct Trial {
    v1::Query key;
    std::unique_ptr<check::TestCase> test_case;
    std::vector<DeviceBuffer> inputs;
    DeviceBuffer output, workspace, system_workspace;
    std::vector<std::byte> result;
    std::unique_ptr<StockCall> stock;
    std::optional<KernelCall> kernel;  // What is launched. If it is empty, `stock` is.
  };

  bool IsRegistered(const v1::Query& key) const { return options_.kernels.contains(key.kernel()); }

  absl::Status Open(const v1::Query& key) {
    TT_ASSIGN_OR_RETURN(const Toolkit toolkit, FindToolkit());
    std::string version = IsStock(key) ? StockVersion(toolkit) : BuiltInVersion(toolkit);
    if (IsRegistered(key)) {
      TT_ASSIGN_OR_RETURN(version, RegisteredVersion(toolkit, options_.kernels.at(key.kernel())));
    }
    if (version != key.kernel_version()) {
      return absl::FailedPreconditionError(
          absl::StrCat("kernel ", key.kernel(), " has changed from version ", key.kernel_version(),
                       " to ", version, " since the daemon started; restart it"));
    }
    // Only the built-in kernels need the compiler, so the others must not need it for their flush.
    const auto flush =
        IsStock(key) || IsRegistered(key) ? Npu::Flush::kByCopy : Npu::Flush::kByKernel;
    if (npu_ == nullptr) {
      TT_ASSIGN_OR_RETURN(npu_, Npu::Open(toolkit, index_, options_.kernel_cache, flush));
      aclnn_ = Aclnn::Load(toolkit);
    }
    // Without aclnn, a kernel that is not a stock operator merely has no rival.
    if (IsStock(key)) TT_RETURN_IF_ERROR(aclnn_.status());
    return npu_->UseFlush(flush);
  }

  LibrarySpec SpecOf(const v1::Query& key, const std::string& variant) const {
    return {.source = variant + ".asc", .variant = VariantOf(key.problem(), npu_->soc())};
  }

  // Makes the stock operator what is launched.
  absl::Status MakeStockCall() {
    if (trial_ == nullptr) return NothingPrepared();
    trial_->kernel.reset();
    if (trial_->stock != nullptr) return absl::OkStatus();
    TT_RETURN_IF_ERROR(aclnn_.status());
    TT_ASSIGN_OR_RETURN(trial_->stock, StockCall::Make(*aclnn_, *npu_, trial_->key.problem(),
                                                       trial_->inputs, trial_->output));
    return absl::OkStatus();
  }

  // Makes a tiling what is launched. A stock operator has its tiling from its bank instead.
  absl::Status Bind(const v1::Tiling& tiling) {
    if (trial_ == nullptr) return NothingPrepared();
    const v1::Query& key = trial_->key;
    if (IsStock(key)) return MakeStockCall();
    const std::string variant = BuiltInVariantOf(tiling, key.problem().matmul().has_scales());
    const std::string library = IsRegistered(key)
                                    ? options_.kernels.at(key.kernel())
                                    : npu_->compiler().PathOf(SpecOf(key, variant)).string();
    TT_ASSIGN_OR_RETURN(const KernelCall kernel,
                        KernelCall::Make(library, npu_->soc(), key.problem(), tiling));
    DeviceBuffer& workspace = trial_->workspace;
    if (workspace.data() == nullptr || workspace.size() < kernel.workspace_bytes()) {
      workspace = {};
      TT_ASSIGN_OR_RETURN(workspace, DeviceBuffer::Allocate(npu_->acl(), kernel.workspace_bytes()));
    }
    trial_->kernel = kernel;
    return absl::OkStatus();
  }

  absl::StatusOr<double> CheckBound() {
    const Trial& trial = *trial_;
    TT_RETURN_IF_ERROR(trial.output.Poison(trial.output.size()));
    const int64_t workspace_bytes = trial.kernel ? trial.kernel->workspace_bytes() : 0;
    if (trial.kernel) TT_RETURN_IF_ERROR(trial.workspace.Poison(workspace_bytes));
    // A check is a single launch, so that a kernel cannot pass thanks to what an earlier launch
    // left.
    bool host_was_late = false;
    TT_ASSIGN_OR_RETURN(const double time_us, Run(1, /*warm_up=*/false, host_was_late));
    TT_RETURN_IF_ERROR(trial.kernel
                           ? trial.workspace.RequireGuardsIntact(workspace_bytes, "workspace")
                           : trial.stock->RequireGuardsIntact());
    TT_RETURN_IF_ERROR(trial.output.RequireGuardsIntact(trial.output.size(), "output"));
    TT_RETURN_IF_ERROR(trial.output.Download(trial_->result));
    TT_RETURN_IF_ERROR(trial.test_case->Verify(trial.result));
    // A library is loaded onto the device at its first launch, which often makes the host late.
    return host_was_late ? TimeBound(1) : time_us;
  }

  absl::StatusOr<double> TimeBound(int launches) {
    while (true) {
      bool host_was_late = false;
      TT_ASSIGN_OR_RETURN(const double time_us, Run(launches, /*warm_up=*/true, host_was_late));
      if (host_was_late && npu_->LengthenFlush()) continue;
      was_busy_ = was_busy_ || host_was_late;
      return time_us;
    }
  }

  absl::StatusOr<double> Run(int launches, bool warm_up, bool& host_was_late) {
    const bool cold = trial_->key.cache_mode() == v1::CACHE_MODE_COLD;
    TT_RETURN_IF_ERROR(Plan(std::min(launches, Npu::kMostLaunches) + (warm_up && !cold ? 1 : 0)));
    const auto enqueue = [&] { return Enqueue(); };
    const double start = MonotonicSeconds();
    absl::StatusOr<double> time_us =
        cold ? npu_->TimeCold(enqueue, launches, trial_->inputs[0], &host_was_late)
             : npu_->TimeWarm(enqueue, launches, warm_up, &host_was_late);
    was_busy_ = time_us.ok() && watch_.EndSample(npu_->acl(), index_, MonotonicSeconds() - start);
    return time_us;
  }

  absl::Status Plan(int launches) const {
    return trial_->kernel ? absl::OkStatus() : trial_->stock->Plan(launches);
  }

  absl::Status Enqueue() const {
    const Trial& trial = *trial_;
    if (!trial.kernel) return trial.stock->Enqueue();
    return trial.kernel->Enqueue(*npu_, trial.inputs,
                                 {.output = trial.output.data(),
                                  .workspace = trial.workspace.data(),
                                  .system_workspace = trial.system_workspace.data()});
  }

  int32_t index_;
  std::string physical_id_;
  BackendOptions options_;
  std::unique_ptr<Npu> npu_;
  absl::StatusOr<Aclnn> aclnn_;
  std::unique_ptr<Trial> trial_;
  UtilisationWatch watch_;
  bool was_busy_ = false;
};

}  // namespace

std::unique_ptr<Runner> MakeRunner(int32_t device_index, const BackendOptions& options,
                                   const std::string& physical_id) {
  return std::make_unique<AscendRunner>(device_index, options, physical_id);
}

}  // namespace tiletune::ascend
