#include "kernels/ascend/model/attainable.h"

#include <algorithm>
#include <array>

#include "ops/matmul/shape.h"
#include "ops/problem.h"

namespace tiletune::ascend {
namespace {

// The rates are the best in the public times of a 910B1, a 910B3 and a 910B4-1 that docs/ascend.md
// credits. Each comment names the problem that set the rate.

// No operator took less: 8 x 1 x 2048 in bf16.
constexpr double kLaunchMicroseconds = 4.8;
// Shares of the cube's peak: 4095 x 3072 x 1536 in bf16, 1280 x 1920 x 2560 in f32, and 4096 x 4608
// x 7168 in W8A8.
constexpr double kHalfShare = 0.985;
constexpr double kFloatShare = 0.94;
constexpr double kInt8Share = 0.895;
// Bytes in a microsecond: 4096 x 16 x 2048 in bf16. On a chip of 1,800 MHz, operands that stay in
// L2 have gone faster: 73 x 4608 x 12288 in f16. On slower chips, only an output that stays in L2
// has: 16 times 4096 x 512 x 128 in bf16.
constexpr double kMemoryRate = 1.305e6;
constexpr double kFastL2Rate = 1.92e6;
constexpr int kFastMhz = 1800;

// The multiply-adds of all cube cores in a microsecond. One does 16 x 16 x 16 in a cycle in 16
// bits.
double MultiplyRate(const Soc& soc, v1::Dtype dtype) {
  const double peak = 4096.0 * soc.cube_cores * soc.mhz;
  if (dtype == v1::DTYPE_I8) return 2 * peak * kInt8Share;
  if (dtype == v1::DTYPE_F32) return peak / (soc.arch == kArch950 ? 16 : 4) * kFloatShare;
  return peak * kHalfShare;
}

// A slice may take all of its chip's bandwidth while the other slices are idle.
double MemoryMicroseconds(const Soc& soc, const v1::Problem& problem) {
  const auto bytes = static_cast<double>(OperandBytes(problem));
  if (!HasMeasuredRates(soc)) return bytes / (1.0 * soc.memory_rate * soc.cube_cores * soc.mhz);
  if (3 * bytes > 2 * static_cast<double>(soc.l2_bytes)) return bytes / kMemoryRate;
  if (soc.mhz >= kFastMhz) return bytes / kFastL2Rate;
  const double output =
      problem.has_matmul() ? static_cast<double>(MatmulShape(problem.matmul()).c.Bytes()) : 0;
  return (bytes - output) / kMemoryRate + output / kFastL2Rate;
}

}  // namespace

Attainable AttainableTime(const Soc& soc, const v1::Problem& problem) {
  const v1::Matmul& p = problem.matmul();
  const std::array limits = {
      Attainable{.time_us = kLaunchMicroseconds, .limit = "launch"},
      Attainable{.time_us = MemoryMicroseconds(soc, problem), .limit = "memory"},
      Attainable{.time_us = 1.0 * p.batch() * p.m() * p.n() * p.k() / MultiplyRate(soc, p.dtype()),
                 .limit = "compute"}};
  return std::ranges::max(limits, {}, &Attainable::time_us);
}

}  // namespace tiletune::ascend
