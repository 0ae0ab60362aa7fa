#include "tests/bench/kernels/suite.h"

#include <algorithm>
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

std::vector<v1::Query> DrawOddSuite(uint32_t seed, int count, int cores) {
  std::mt19937 random(seed);
  const auto odd = [&](double least, double most) {
    return static_cast<int32_t>(least *
                                std::pow(most / least, static_cast<double>(random()) / 0x1p32)) |
           1;
  };
  std::vector<v1::Query> suite(count);
  for (int i = 0; i < count; ++i) {
    v1::Matmul& matmul = *suite[i].mutable_problem()->mutable_matmul();
    matmul.set_m(odd(2, 300));
    matmul.set_n(i % 5 == 1 ? odd(4, 64) : odd(100, 3000));
    matmul.set_k(i % 5 == 2 ? odd(8, 64) : odd(100, 3000));
    matmul.set_trans_b(random() % 4 != 0);
    if (i % 5 == 3) {
      // Attention's scores, or its weighted values.
      const int32_t head = 16 * static_cast<int32_t>(3 + random() % 6);
      const int32_t keys = odd(30, 600);
      matmul.set_trans_b(random() % 2 == 0);
      matmul.set_m(std::min(matmul.m(), keys));
      matmul.set_n(matmul.trans_b() ? keys : head);
      matmul.set_k(matmul.trans_b() ? head : keys);
      matmul.set_batch(odd(3, 32));
    }
    if (i % 5 == 4) suite[i].mutable_constraints()->set_max_cores(std::max(cores / 2, 1));
  }
  return suite;
}

}  // namespace tiletune::bench
