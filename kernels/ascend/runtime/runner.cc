#include "kernels/ascend/runtime/runner.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/shared_library.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/ascend/runtime/kernel_versions.h"
#include "kernels/ascend/runtime/npu.h"
#include "kernels/ascend/runtime/plans.h"
#include "kernels/ascend/runtime/utilisation_watch.h"
#include "kernels/ascend/spaces/spaces.h"
#include "kernels/ascend/stock/stock_kernel.h"
#include "ops/matmul/reference.h"
#include "ops/matmul/shape.h"
#include "ops/operator.h"
#include "ops/reference/test_case.h"
#include "ops/softmax/shape.h"

namespace tiletune::ascend {
namespace {

// The workspace that the vendor's libraries expect of a registered kernel's launch on the 910B.
constexpr int64_t kSystemWorkspaceBytes = 16 * kMiB;

// The vendor states no accuracy for the 910B's vector exponential and division, so an NPU is
// allowed ten times the CPU's relative error.
constexpr double kFunctionError = 1e-4;

class AscendRunner final : public Runner {
 public:
  AscendRunner(int32_t index, BackendOptions options)
      : index_(index), options_(std::move(options)) {}

  absl::Status UseBank(const std::string& file, std::span<const std::string> entries) override {
    if (npu_ != nullptr || options_.kernel_cache.empty()) {
      return absl::FailedPreconditionError(
          "a bank needs a fresh worker, and tiletuned --kernel-cache");
    }
    // The private bank's folder is named for the device, whose lock keeps other daemons out of it.
    return UsePrivateBank(std::filesystem::absolute(options_.kernel_cache) / "banks" /
                              absl::StrCat(HostName(), "-npu", index_),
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
      if (i == 1 && problem.matmul().b_format() == v1::WEIGHT_FORMAT_NZ) {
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
    if (const StockKernel* stock = FindStockKernel(key.kernel())) {
      TT_ASSIGN_OR_RETURN(trial->stock,
                          stock->make_call(*aclnn_, *npu_, problem, trial->inputs, trial->output));
    }
    trial_ = std::move(trial);
    return absl::OkStatus();
  }

  void Release() override { trial_.reset(); }

  absl::StatusOr<double> Check(const v1::Tiling& tiling) override {
    TT_ASSIGN_OR_RETURN(const BoundKernel kernel, Bind(tiling));
    const int64_t workspace_bytes = kernel.matmul.workspace_bytes;
    TT_RETURN_IF_ERROR(trial_->output.Poison(trial_->output.size()));
    TT_RETURN_IF_ERROR(trial_->workspace.Poison(workspace_bytes));
    // A check is a single launch, so that a kernel cannot pass thanks to what an earlier launch
    // left.
    TT_ASSIGN_OR_RETURN(const double time_us, Run(kernel, 1, /*warm_up=*/false));
    TT_RETURN_IF_ERROR(trial_->workspace.RequireGuardsIntact(workspace_bytes, "workspace"));
    if (trial_->stock) TT_RETURN_IF_ERROR(trial_->stock->RequireGuardsIntact());
    TT_RETURN_IF_ERROR(trial_->output.RequireGuardsIntact(trial_->output.size(), "output"));
    TT_RETURN_IF_ERROR(trial_->output.Download(trial_->result));
    TT_RETURN_IF_ERROR(trial_->test_case->Verify(trial_->result));
    return time_us;
  }

  absl::StatusOr<double> Time(const v1::Tiling& tiling, int launches) override {
    TT_ASSIGN_OR_RETURN(const BoundKernel kernel, Bind(tiling));
    return Run(kernel, launches, /*warm_up=*/true);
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
  };

  // A kernel library's entry point for a matmul or for a softmax, with its arguments. Both entry
  // points are null for a stock operator.
  struct BoundKernel {
    decltype(&tiletune_launch_matmul) launch_matmul = nullptr;
    decltype(&tiletune_launch_softmax) launch_softmax = nullptr;
    TiletuneMatmul matmul{};
    TiletuneSoftmax softmax{};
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
    if (npu_ == nullptr) {
      TT_ASSIGN_OR_RETURN(npu_, Npu::Open(toolkit, index_, options_.kernel_cache));
    }
    if (IsStock(key) && aclnn_ == nullptr) {
      TT_ASSIGN_OR_RETURN(const Aclnn loaded, Aclnn::Load(toolkit));
      aclnn_ = std::make_unique<Aclnn>(loaded);
    }
    return absl::OkStatus();
  }

  LibrarySpec SpecOf(const v1::Query& key, const std::string& variant) const {
    return {.source = variant + ".asc", .variant = VariantOf(key.problem(), npu_->soc())};
  }

  absl::StatusOr<BoundKernel> Bind(const v1::Tiling& tiling) {
    if (trial_ == nullptr) return absl::FailedPreconditionError("no problem is prepared");
    TT_ASSIGN_OR_RETURN(BoundKernel kernel, trial_->stock ? BoundKernel() : Plan(tiling));
    DeviceBuffer& workspace = trial_->workspace;
    if (workspace.data() == nullptr || workspace.size() < kernel.matmul.workspace_bytes) {
      workspace = {};
      TT_ASSIGN_OR_RETURN(workspace,
                          DeviceBuffer::Allocate(npu_->acl(), kernel.matmul.workspace_bytes));
    }
    return kernel;
  }

  absl::StatusOr<BoundKernel> Plan(const v1::Tiling& tiling) const {
    const v1::Query& key = trial_->key;
    TT_ASSIGN_OR_RETURN(
        const SharedLibrary library,
        SharedLibrary::Open(
            IsRegistered(key)
                ? options_.kernels.at(key.kernel())
                : npu_->compiler().PathOf(SpecOf(key, BuiltInVariantOf(tiling))).string()));
    BoundKernel kernel;
    if (tiling.has_softmax()) {
      TT_RETURN_IF_ERROR(library.Find("tiletune_launch_softmax", kernel.launch_softmax));
      kernel.softmax = PlanOf(SoftmaxShape(key.problem().softmax()), tiling.softmax());
    } else {
      TT_RETURN_IF_ERROR(library.Find("tiletune_launch_matmul", kernel.launch_matmul));
      kernel.matmul = PlanOf(MatmulFacts(key.problem().matmul(), npu_->soc()), npu_->soc(),
                             tiling.matmul(), check::kLeakyReluSlope);
    }
    return kernel;
  }

  absl::StatusOr<double> Run(const BoundKernel& kernel, int launches, bool warm_up) {
    const auto input = [&](size_t i) {
      return i < trial_->inputs.size() ? trial_->inputs[i].data() : nullptr;
    };
    const TiletuneBuffers buffers = {.input = input(0),
                                     .weights = input(1),
                                     .bias = input(2),
                                     .output = trial_->output.data(),
                                     .workspace = trial_->workspace.data(),
                                     .system_workspace = trial_->system_workspace.data()};
    const auto enqueue = [&] {
      if (trial_->stock) return trial_->stock->Enqueue();
      int32_t refusal = 0;
      TT_RETURN_IF_ERROR(npu_->Launch([&] {
        refusal = kernel.launch_matmul != nullptr
                      ? kernel.launch_matmul(&kernel.matmul, &buffers, npu_->stream())
                      : kernel.launch_softmax(&kernel.softmax, &buffers, npu_->stream());
      }));
      if (refusal == 0) return absl::OkStatus();
      return absl::FailedPreconditionError(absl::StrCat("the kernel refused, with code ", refusal));
    };
    const double start = MonotonicSeconds();
    absl::StatusOr<double> time_us = trial_->key.cache_mode() == v1::CACHE_MODE_COLD
                                         ? npu_->TimeCold(enqueue, launches, trial_->inputs[0])
                                         : npu_->TimeWarm(enqueue, launches, warm_up);
    was_busy_ = time_us.ok() && watch_.EndSample(npu_->acl(), index_, MonotonicSeconds() - start);
    return time_us;
  }

  int32_t index_;
  BackendOptions options_;
  std::unique_ptr<Npu> npu_;
  std::unique_ptr<Aclnn> aclnn_;
  std::unique_ptr<Trial> trial_;
  UtilisationWatch watch_;
  bool was_busy_ = false;
};

}  // namespace

std::unique_ptr<Runner> MakeRunner(int32_t device_index, const BackendOptions& options) {
  return std::make_unique<AscendRunner>(device_index, options);
}

}  // namespace tiletune::ascend
