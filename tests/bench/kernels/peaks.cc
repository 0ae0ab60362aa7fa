#include "tests/bench/kernels/peaks.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "kernels/cpu/target.h"
#include "tests/bench/kernels/multiply_adds.h"

namespace tiletune::bench {
namespace {

double FastestSeconds(cpu::ThreadPool& pool, absl::FunctionRef<void(int)> task) {
  double fastest = 1e9;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const double start = MonotonicSeconds();
    pool.Run(pool.size(), task);
    fastest = std::min(fastest, MonotonicSeconds() - start);
  }
  return fastest;
}

double PeakGflops(cpu::ThreadPool& pool) {
  // Enough multiply-add steps that the time to wake the threads is negligible.
  constexpr int64_t kSteps = 5'000'000;
  const double flops = cpu::RunMultiplyAdds(1) * kSteps * pool.size();
  return 1e-9 * flops / FastestSeconds(pool, [](int /*core*/) { cpu::RunMultiplyAdds(kSteps); });
}

double CopyRate(cpu::ThreadPool& pool) {
  // The buffers are meant to exceed the caches, so that the copy measures main memory.
  constexpr int64_t kBytes = 256 * kMiB;
  const std::vector<char> from(kBytes, 1);
  std::vector<char> to(kBytes);
  const int64_t part = kBytes / pool.size();
  return 2e-9 * kBytes / FastestSeconds(pool, [&](int core) {
           std::memcpy(&to[core * part], &from[core * part], part);
         });
}

}  // namespace

Limits MeasureLimits(cpu::ThreadPool& pool) {
  return {.gflops = PeakGflops(pool), .copy_gb_per_s = CopyRate(pool)};
}

}  // namespace tiletune::bench
