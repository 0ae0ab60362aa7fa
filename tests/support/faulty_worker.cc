// The real worker, with faults injected into the real kernels, so that the real checks must find
// them.
//
// The file named by TILETUNE_TEST_FAULTS has a line "<fault> <tiling as JSON>" for each tiling,
// where * stands for all others. Sound tilings are slowed down, so a faulty one would win if it
// could.
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <thread>

#include "base/status_macros.h"
#include "kernels/cpu/backend.h"
#include "api/json.h"
#include "server/worker/serve.h"

namespace tiletune::test {
namespace {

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

// For an f32 matmul.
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
    if (fault_ == "hang") {
      std::ofstream(FaultFile() + ".hung") << getpid() << '\n';
      while (true) pause();
    }
    const std::span<std::byte> bytes(reinterpret_cast<std::byte*>(workspace),
                                     real_->workspace_bytes());
    if (!real_->Run(operands, bytes, pool).ok()) std::abort();
    auto* output = static_cast<float*>(operands.output);
    if (fault_ == "edge") output[elements_ - 1] += 0.01F;
    if (fault_ == "nan") output[elements_ / 2] = std::numeric_limits<float>::quiet_NaN();
    if (fault_ == "overrun") output[elements_] = 0;
    if (fault_ == "overrun_workspace") workspace[workspace_bytes() / 4] = 0;
    if (fault_ == "write_input") *static_cast<float*>(const_cast<void*>(operands.input)) = 0;
    if (fault_ == "none") std::this_thread::sleep_for(std::chrono::microseconds(200));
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

}  // namespace
}  // namespace tiletune::test

int main(int argc, char** argv) {
  std::signal(SIGSEGV, SIG_DFL);  // A sanitizer's handler would turn the crash into an exit.
  const auto make_backends = [](const tiletune::BackendOptions& /*options*/) {
    std::vector<std::unique_ptr<tiletune::Backend>> backends;
    backends.push_back(tiletune::cpu::MakeBackend(tiletune::test::MakeFaultyKernel));
    return backends;
  };
  return tiletune::worker::Serve(make_backends, argc, argv);
}
