#include "kernels/cpu/runner.h"

#include <cstring>
#include <utility>

#include "base/clock.h"
#include "base/status_macros.h"
#include "kernels/cpu/contention.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/trial_data.h"
#include "ops/reference/elements.h"

namespace tiletune::cpu {
namespace {

class CpuRunner final : public Runner {
 public:
  CpuRunner(const Target& target, KernelFactory make_kernel)
      : target_(target),
        make_kernel_(std::move(make_kernel)),
        pool_(target.cores),
        watch_(target.cores) {}

  absl::Status Prepare(const v1::Query& key, uint32_t seed) override {
    Release();
    watch_.Reset();
    TT_ASSIGN_OR_RETURN(TrialData data, TrialData::Create(key, target_, seed));
    data_ = std::make_unique<TrialData>(std::move(data));
    problem_ = key.problem();
    return absl::OkStatus();
  }

  void Release() override {
    data_.reset();
    workspace_ = {};
  }

  absl::StatusOr<double> Check(const v1::Tiling& tiling) override {
    if (!data_) return NotPrepared();
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, Load(tiling));
    const int64_t bytes = kernel->workspace_bytes();
    std::memset(workspace_.data().data(), static_cast<int>(check::kPoison), bytes);
    workspace_.ArmGuards(bytes);
    data_->PoisonOutput();
    TT_ASSIGN_OR_RETURN(const double time_us, Launch(*kernel, *data_, 1));
    if (!workspace_.GuardsIntact(bytes)) {
      return absl::DataLossError("memory next to the workspace was written");
    }
    TT_RETURN_IF_ERROR(data_->VerifyOutput());
    return time_us;
  }

  absl::StatusOr<double> Time(const v1::Tiling& tiling, int launches) override {
    if (!data_) return NotPrepared();
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, Load(tiling));
    return Launch(*kernel, *data_, launches);
  }

  bool WasBusy() const override { return was_busy_; }

 private:
  static absl::Status NotPrepared() {
    return absl::FailedPreconditionError("no problem is prepared");
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Load(const v1::Tiling& tiling) {
    // The kernel would fall back on other instructions, whose time is not this tiling's.
    if (!MayLaunch(tiling)) return absl::InvalidArgumentError("this process cannot use AMX");
    TT_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, make_kernel_(problem_, tiling));
    if (kernel->workspace_bytes() > std::ssize(workspace_.data())) {
      workspace_ = {};
      TT_ASSIGN_OR_RETURN(workspace_, GuardedBuffer::Allocate(kernel->workspace_bytes()));
    }
    return kernel;
  }

  absl::StatusOr<double> Launch(const Kernel& kernel, TrialData& data, int launches) {
    const std::span<std::byte> workspace = workspace_.data().first(kernel.workspace_bytes());
    // In a running model the threads are awake, so waking them is not part of the time.
    pool_.Run(pool_.size(), [](int /*core*/) {});
    watch_.BeginSample();
    const double start = MonotonicSeconds();
    for (int i = 0; i < launches; ++i) {
      TT_RETURN_IF_ERROR(kernel.Run(data.NextOperands(), workspace, pool_));
    }
    const double seconds = MonotonicSeconds() - start;
    was_busy_ = watch_.EndSample(seconds);
    return seconds * 1e6 / launches;
  }

  Target target_;
  KernelFactory make_kernel_;
  ThreadPool pool_;
  ContentionWatch watch_;
  v1::Problem problem_;
  std::unique_ptr<TrialData> data_;
  GuardedBuffer workspace_;
  bool was_busy_ = false;
};

}  // namespace

std::unique_ptr<Runner> MakeRunner(const Target& target, KernelFactory make_kernel) {
  return std::make_unique<CpuRunner>(target, std::move(make_kernel));
}

}  // namespace tiletune::cpu
