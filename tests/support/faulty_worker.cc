// The real worker, with simulated times, and with faults injected into the real kernels for the
// real checks to find.
//
// The file named by TILETUNE_TEST_FAULTS has a line "<fault> <tiling as JSON>" for each tiling,
// where * stands for all others. A tiling with a line is reported as ten times as fast as the rest,
// so a faulty tiling would win unless a check caught it. The fault "fast" does no harm, and
// "stall_setup *" holds up the making of the inputs until the line is removed.
//
// The device seems busy while a file of that name with the suffix ".busy" exists.
//
// A problem with large operands is neither allocated nor computed. Tests use such problems to get a
// distant watchdog, and must not pay for the size.
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <thread>

#include "api/json.h"
#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "kernels/cpu/backend.h"
#include "ops/problem.h"
#include "server/worker/serve.h"

namespace tiletune::test {
namespace {

// The simulated times of a launch, far enough apart for any playoff to tell.
constexpr double kUsualMicroseconds = 200;
constexpr double kFastMicroseconds = 20;

// Operands up to this size take little time to make and check, even under a sanitizer.
constexpr int64_t kMostRealBytes = kMiB;

std::string FaultFile() {
  const char* path = std::getenv("TILETUNE_TEST_FAULTS");
  return path != nullptr ? path : "";
}

std::string FaultOf(const v1::Tiling& tiling) {
  std::ifstream file(FaultFile());
  for (std::string fault, json; file >> fault >> json;) {
    if (json == "*" || json == ToJson(tiling)) return fault;
  }
  return "none";
}

// Tells the test which process is stuck.
void AnnounceHang() { std::ofstream(FaultFile() + ".hung") << getpid() << '\n'; }

// The faults that spoil the output assume an f32 matmul.
class FaultyKernel final : public cpu::Kernel {
 public:
  FaultyKernel(const v1::Problem& problem, std::unique_ptr<Kernel> real, std::string fault)
      : Kernel(problem, real->workspace_bytes() / 4),
        real_(std::move(real)),
        fault_(std::move(fault)),
        elements_(int64_t{problem.matmul().m()} * problem.matmul().n()) {}

 private:
  void Launch(const cpu::Operands& operands, float* workspace,
              cpu::ThreadPool& pool) const override {
    if (fault_ == "nothing") return;
    if (fault_ == "crash") std::raise(SIGSEGV);
    const std::span<std::byte> bytes(reinterpret_cast<std::byte*>(workspace),
                                     real_->workspace_bytes());
    if (!real_->Run(operands, bytes, pool).ok()) std::abort();
    auto* output = static_cast<float*>(operands.output);
    if (fault_ == "edge") output[elements_ - 1] += 0.01F;
    if (fault_ == "nan") output[elements_ / 2] = std::numeric_limits<float>::quiet_NaN();
    if (fault_ == "overrun") output[elements_] = 0;
    if (fault_ == "overrun_workspace") workspace[workspace_bytes() / 4] = 0;
    if (fault_ == "write_input") *static_cast<float*>(const_cast<void*>(operands.input)) = 0;
  }

  std::unique_ptr<Kernel> real_;
  std::string fault_;
  int64_t elements_;
};

absl::StatusOr<std::unique_ptr<cpu::Kernel>> MakeFaultyKernel(const v1::Problem& problem,
                                                              const v1::Tiling& tiling) {
  std::string fault = FaultOf(tiling);
  if (fault == "refuse") return absl::ResourceExhaustedError("no memory for this tiling");
  TT_ASSIGN_OR_RETURN(std::unique_ptr<cpu::Kernel> real, cpu::Kernel::Create(problem, tiling));
  return std::make_unique<FaultyKernel>(problem, std::move(real), std::move(fault));
}

class SimulatedRunner final : public Runner {
 public:
  explicit SimulatedRunner(std::unique_ptr<Runner> real) : real_(std::move(real)) {}

  absl::Status Build(const v1::Query& key) override { return real_->Build(key); }

  absl::Status Prepare(const v1::Query& key, uint32_t seed) override {
    const auto stalled = [] { return FaultOf(v1::Tiling()) == "stall_setup"; };
    if (stalled()) AnnounceHang();
    while (stalled()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    computes_ = OperandBytes(key.problem()) <= kMostRealBytes;
    return computes_ ? real_->Prepare(key, seed) : absl::OkStatus();
  }

  void Release() override { real_->Release(); }

  absl::StatusOr<double> Check(const v1::Tiling& tiling) override {
    if (computes_) TT_RETURN_IF_ERROR(real_->Check(tiling).status());
    return Simulate(tiling);
  }

  absl::StatusOr<double> Time(const v1::Tiling& tiling, int /*launches*/) override {
    if (computes_) TT_RETURN_IF_ERROR(real_->Time(tiling, 1).status());
    return Simulate(tiling);
  }

  bool WasBusy() const override { return std::ifstream(FaultFile() + ".busy").is_open(); }

 private:
  static double Simulate(const v1::Tiling& tiling) {
    const std::string fault = FaultOf(tiling);
    if (fault == "hang") {
      AnnounceHang();
      while (true) pause();
    }
    return fault == "none" ? kUsualMicroseconds : kFastMicroseconds;
  }

  std::unique_ptr<Runner> real_;
  bool computes_ = false;
};

// The CPU back end, with faulty kernels and simulated times.
class FaultyBackend final : public Backend {
 public:
  std::vector<v1::Device> Devices() const override { return real_->Devices(); }
  bool Claims(absl::string_view target) const override { return real_->Claims(target); }

  absl::StatusOr<std::string> CanonicalTarget(absl::string_view target) const override {
    return real_->CanonicalTarget(target);
  }

  absl::Status Canonicalise(v1::Query& query) const override { return real_->Canonicalise(query); }

  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const override {
    return real_->MakeSpace(key);
  }

  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& device) const override {
    TT_ASSIGN_OR_RETURN(std::unique_ptr<Runner> runner, real_->OpenRunner(device));
    return std::make_unique<SimulatedRunner>(std::move(runner));
  }

 private:
  std::unique_ptr<Backend> real_ = cpu::MakeBackend(MakeFaultyKernel);
};

}  // namespace
}  // namespace tiletune::test

int main(int argc, char** argv) {
  std::signal(SIGSEGV, SIG_DFL);  // A sanitizer's handler would turn the crash into an exit.
  const auto make_backends = [](const tiletune::BackendOptions& /*options*/) {
    std::vector<std::unique_ptr<tiletune::Backend>> backends;
    backends.push_back(std::make_unique<tiletune::test::FaultyBackend>());
    return backends;
  };
  return tiletune::worker::Serve(make_backends, argc, argv);
}
