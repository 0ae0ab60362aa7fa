#include "kernels/cpu/runner.h"

#include <cstring>
#include <utility>

#include "base/clock.h"
#include "base/status_macros.h"
#include "kernels/cpu/contention.h"
#include "kernels/cpu/neighbours.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/trial_data.h"
#include "ops/constraints.h"
#include "ops/problem.h"
#include "ops/reference/elements.h"

namespace tiletune::cpu {
namespace {

// Operands beyond this size get no second copy, so that a trial's memory stays near its cap.
constexpr int64_t kMostCopiedBytes = 256 * kMiB;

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
    const bool bounded = key.problem().has_matmul() &&
                         OperandBytes(key.problem()) <= kMostCopiedBytes &&
                         ExpectsBoundedRows(MatmulShape(key.problem().matmul()), target_.isa);
    if (bounded) {
      v1::Query warm = key;
      warm.set_cache_mode(v1::CACHE_MODE_WARM);
      TT_ASSIGN_OR_RETURN(unbounded_, TrialData::Create(warm, target_, seed));
    }
    TT_ASSIGN_OR_RETURN(TrialData data,
                        TrialData::Create(key, target_, seed, std::nullopt, bounded));
    data_ = std::make_unique<TrialData>(std::move(data));
    if (key.problem().has_matmul() && key.cache_mode() == v1::CACHE_MODE_COLD &&
        MatmulShape(key.problem().matmul()).a.Bytes() <= kMostCopiedBytes) {
      const MatmulShape shape(key.problem().matmul());
      TT_ASSIGN_OR_RETURN(neighbours_,
                          Neighbours::Create(shape.a.Bytes(), shape.c.Bytes(),
                                             AllowedCores(key.constraints(), target_.cores)));
    }
    problem_ = key.problem();
    return absl::OkStatus();
  }

  void Release() override {
    data_.reset();
    unbounded_.reset();
    neighbours_.reset();
    workspace_ = {};
  }

  absl::StatusOr<double> Check(const v1::Tiling& tiling) override {
    if (!data_) return NotPrepared();
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, Load(tiling));
    if (unbounded_) TT_RETURN_IF_ERROR(CheckOn(*unbounded_, *kernel).status());
    return CheckOn(*data_, *kernel);
  }

  absl::StatusOr<double> Time(const v1::Tiling& tiling, int launches) override {
    if (!data_) return NotPrepared();
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, Load(tiling));
    return neighbours_ ? LaunchBetween(*neighbours_, *kernel, launches)
                       : Launch(*kernel, *data_, launches);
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

  absl::StatusOr<double> CheckOn(TrialData& data, const Kernel& kernel) {
    const int64_t bytes = kernel.workspace_bytes();
    std::memset(workspace_.data().data(), static_cast<int>(check::kPoison), bytes);
    workspace_.ArmGuards(bytes);
    data.PoisonOutput();
    TT_ASSIGN_OR_RETURN(const double time_us, Launch(kernel, data, 1));
    if (!workspace_.GuardsIntact(bytes)) {
      return absl::DataLossError("memory next to the workspace was written");
    }
    TT_RETURN_IF_ERROR(data.VerifyOutput());
    return time_us;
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

  absl::StatusOr<double> LaunchBetween(const Neighbours& neighbours, const Kernel& kernel,
                                       int launches) {
    const std::span<std::byte> workspace = workspace_.data().first(kernel.workspace_bytes());
    pool_.Run(pool_.size(), [](int /*core*/) {});
    watch_.BeginSample();
    const double first = MonotonicSeconds();
    double seconds = 0;
    for (int i = 0; i < launches; ++i) {
      const Operands operands = neighbours.Run(data_->NextOperands(), pool_);
      const double start = MonotonicSeconds();
      TT_RETURN_IF_ERROR(kernel.Run(operands, workspace, pool_));
      seconds += MonotonicSeconds() - start;
    }
    was_busy_ = watch_.EndSample(MonotonicSeconds() - first);
    return seconds * 1e6 / launches;
  }

  Target target_;
  KernelFactory make_kernel_;
  ThreadPool pool_;
  ContentionWatch watch_;
  v1::Problem problem_;
  std::unique_ptr<TrialData> data_;
  // Where the timed rows are bounded, others take another path, which is checked on these.
  std::optional<TrialData> unbounded_;
  std::optional<Neighbours> neighbours_;  // Only a matmul on cold weights has them.
  GuardedBuffer workspace_;
  bool was_busy_ = false;
};

}  // namespace

std::unique_ptr<Runner> MakeRunner(const Target& target, KernelFactory make_kernel) {
  return std::make_unique<CpuRunner>(target, std::move(make_kernel));
}

}  // namespace tiletune::cpu
