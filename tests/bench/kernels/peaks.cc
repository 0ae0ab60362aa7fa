#include "tests/bench/kernels/peaks.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/clock.h"
#include "kernels/cpu/simd/ops.h"
#include "kernels/cpu/target.h"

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
  constexpr int64_t kRows = 6;
  constexpr int64_t kDepth = 96;
  constexpr int kCalls = 20000;
  const cpu::InstructionSet isa = cpu::HostInstructionSet();
  const int64_t vectors = isa.registers / 8;
  const int64_t columns = vectors * isa.lanes;
  const auto kernel = cpu::TileOpsForHost().outer_product[cpu::kF32][vectors - 1][kRows - 1];
  const double seconds = FastestSeconds(pool, [&](int /*core*/) {
    alignas(64) std::array<float, kDepth * cpu::kMaxTileWidth * cpu::kMaxLanes> zeros{};
    alignas(64) std::array<float, kRows * cpu::kMaxTileWidth * cpu::kMaxLanes> c{};
    const cpu::TileArgs args = {.a = zeros.data(),
                                .a_stride = kDepth,
                                .b = reinterpret_cast<const std::byte*>(zeros.data()),
                                .b_stride = columns,
                                .c = c.data(),
                                .c_stride = columns,
                                .k = kDepth};
    for (int call = 0; call < kCalls; ++call) kernel(args);
  });
  return 2e-9 * static_cast<double>(kRows * columns * kDepth * kCalls * pool.size()) / seconds;
}

double CopyRate(cpu::ThreadPool& pool) {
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
