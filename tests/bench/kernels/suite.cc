#include "tests/bench/kernels/suite.h"

#include <cmath>
#include <random>

#include "base/arithmetic.h"

namespace tiletune::bench {

std::vector<v1::Matmul> DrawSuite(uint32_t seed, int count) {
  std::mt19937 random(seed);
  // The standard's distributions give other values with another library.
  const auto fraction = [&] { return static_cast<double>(random()) / 0x1p32; };
  std::vector<v1::Matmul> suite(count);
  for (int i = 0; i < count; ++i) {
    const int64_t unit = fraction() < 0.2 ? 1 : 64;
    const auto size = [&] {
      return static_cast<int32_t>(RoundUp(std::llround(256 * std::pow(24, fraction())), unit));
    };
    suite[i].set_m(static_cast<int32_t>(std::pow(1025, (i + fraction()) / count)));
    suite[i].set_n(size());
    suite[i].set_k(size());
    suite[i].set_trans_b(fraction() < 0.75);
  }
  return suite;
}

}  // namespace tiletune::bench
